"""Figures and HTML pages, made from plain results."""
