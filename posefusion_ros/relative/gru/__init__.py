"""flow-gru, the default RPR network: tracked corners in, motion out, in a unit of its own."""
