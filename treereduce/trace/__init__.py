"""The record of a run, and the fold that every view draws."""
