"""Small helpers that know nothing about agents: errors, text, threads and the state folder."""
