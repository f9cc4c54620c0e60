"""Prefect flows over the Python API."""

import os

# Prefect reads these as it is imported, and one of its two telemetry channels starts right then.
QUIET = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}
for key, value in QUIET.items():
    os.environ.setdefault(key, value)
