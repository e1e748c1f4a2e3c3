"""The streaming controller, and a closed loop around it."""
