"""Types that cross package borders, their encodings, settings and errors."""
