"""flow-lstm, the paper's RPR network, and the dense flow that it reads."""
