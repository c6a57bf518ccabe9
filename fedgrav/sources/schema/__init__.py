"""What each column or key holds, and how its cells become times, devices, labels and readings."""
