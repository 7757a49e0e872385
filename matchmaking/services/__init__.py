"""The only code that writes. Each service checks the permission and keeps the audit record."""
