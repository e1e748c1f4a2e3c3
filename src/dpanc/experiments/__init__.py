"""Evaluation runs, and the tables and figures of the paper."""
