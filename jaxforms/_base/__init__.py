"""What every other folder uses: types, precision, statuses, progress bars and the archive."""
