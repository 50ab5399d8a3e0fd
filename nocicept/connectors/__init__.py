"""The edges: broker, spool, outbox, payloads, recordings and metrics."""
