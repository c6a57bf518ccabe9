"""The experiments of the gravity paper, and the claim of the incremental detector's patent."""

from benchmarks.paper import comparison, parts, patent, synthetic

TABLES = *synthetic.TABLES, *comparison.TABLES, *parts.TABLES, *patent.TABLES
