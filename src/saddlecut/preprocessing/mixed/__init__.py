"""From a table of numbers, categories, locations and missing values to numeric points and discrete codes."""
