"""What a fault means: CQE layouts, statuses, events, set-up failures, and advice on each."""
