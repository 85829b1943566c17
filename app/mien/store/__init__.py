"""All SQL: the schema, transactions, and one module of statements for each table."""

from sqlalchemy import Connection

__all__ = ["Connection"]
