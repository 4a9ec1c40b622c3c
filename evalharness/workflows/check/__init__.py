"""Auditing a data set: which of its rows cannot tell right programs from wrong ones."""
