"""report.html: one page that needs nothing but itself, and costs the same however large the data set is."""
