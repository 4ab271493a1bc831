"""What operators see: the admin, its reports and the exports."""
