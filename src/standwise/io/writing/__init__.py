"""Results: maps, tables and shapes, and the way that they reach the output folder."""
