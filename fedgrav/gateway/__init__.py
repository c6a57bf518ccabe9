"""The always-on service. Start from `service.run`; `view` and `control` look in."""
