"""From keyframes and rough poses to points, patches and exact poses."""
