"""Each inside host of a network as a device: its baseline, and the evidence of its incidents."""
