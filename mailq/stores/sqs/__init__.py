"""Amazon SQS as a way in: a producer sends jobs there, and a worker moves them into its own store."""
