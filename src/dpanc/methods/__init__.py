"""The ways of turning an observation into a bank, behind one interface."""
