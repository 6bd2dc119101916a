"""What a review amounts to: verdicts, findings and the ready gate."""
