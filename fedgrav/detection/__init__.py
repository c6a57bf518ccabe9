"""`Detector`: both methods, one calibrated score, and learning in bounded memory."""
