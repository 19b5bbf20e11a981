"""This app collects feedback on recalls, learns from it weekly, archives unused text and reports gaps."""
