"""What makes a table ready to train on: filters, derived and scaled fields, histories and negatives."""
