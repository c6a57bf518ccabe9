"""The always-on service. Start from `service.run`; `view`, `control` and `spool` look in."""
