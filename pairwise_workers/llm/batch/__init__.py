"""The providers' batch APIs, and the meter that answers a unit's calls from what they have brought."""
