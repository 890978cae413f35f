"""How accepted work moves on: batches become jobs, and jobs are claimed, held, ended, cancelled and retried."""
