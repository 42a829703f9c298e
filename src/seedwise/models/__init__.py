"""The networks, behind one small interface."""
