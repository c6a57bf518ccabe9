"""Pages and charts, for a run's report.html and for the live dashboard."""
