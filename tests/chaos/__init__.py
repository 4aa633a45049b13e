"""The fault campaign: real workers under real faults, judged by the provider's own record."""
