"""A real fleet: enrolment, and the supervision of Flower's processes on both sides."""
