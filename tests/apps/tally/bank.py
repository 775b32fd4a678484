"""A daemon that moves money between the accounts of a database in WAL mode, as fast as it can."""

import os
import random
import signal
import sqlite3

ACCOUNTS = 2000

db = sqlite3.connect("bank.db", isolation_level=None)
db.executescript(f"""
    PRAGMA journal_mode = WAL;
    CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, padding);
    WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids LIMIT {ACCOUNTS})
    INSERT INTO accounts SELECT id, 0, randomblob(3000) FROM ids;
""")
db.close()
if os.fork():
    os._exit(0)
os.setsid()
if os.fork():
    os._exit(0)
with open("bank.pid", "w") as file:
    file.write(str(os.getpid()))
os.close(1)
signal.alarm(120)  # A test that fails may leave it behind.
db = sqlite3.connect("bank.db", isolation_level=None)
db.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20")
while True:
    amount = random.randrange(1, 1000)
    db.execute("BEGIN")
    for change in (amount, -amount):
        account = random.randrange(ACCOUNTS)
        db.execute("UPDATE accounts SET balance = balance + ? WHERE id = ?", [change, account])
    db.execute("COMMIT")
