"""The rules that keep single readings out of what a gateway sends."""
