"""The lives of alerts: from verdicts and their answers to firing, amending and ending."""
