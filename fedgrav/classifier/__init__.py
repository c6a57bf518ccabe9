"""DKFCM-FSVM: the classifier that gives an attack its name."""
