"""What all jobs share: their interface, their options and the graph."""
