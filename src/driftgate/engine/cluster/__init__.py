"""The Ray executor. Workers make attempts; limits, retries, the journal and the gates stay with the driver."""
