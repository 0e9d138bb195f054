"""The tables, as the steps that build them. A released step never changes: append another.

A record is a JSON body beside the columns that find it, so a new field needs no step.
"""

RECORDS = (
    """
    CREATE TABLE services (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE deployments (
        id TEXT PRIMARY KEY, service_id TEXT NOT NULL, number INTEGER NOT NULL,
        live INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX deployments_of_service ON deployments (service_id, number);
    CREATE TABLE baselines (
        service_id TEXT NOT NULL, route TEXT NOT NULL,
        port INTEGER NOT NULL, -- 0 where there is none
        deployment_id TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (service_id, route, port)
    );
    CREATE TABLE alerts (
        id TEXT PRIMARY KEY, service_id TEXT NOT NULL, deployment_id TEXT,
        firing INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX alerts_by_state ON alerts (firing);
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
    -- Each open alert as receivers were told of it.
    CREATE TABLE announcements (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    -- Each alert's latest delivery attempts.
    CREATE TABLE attempts (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    """,
    """
    CREATE TABLE silences (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    -- Versions that wait for a deployment, by the word for its service.
    CREATE TABLE marks (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    """,
    """
    -- No table changes. Earlier releases cannot decode a baseline that has a null spread, so they
    -- need a backup to go back to.
    """,
)

HISTORY = (
    """
    -- An id is never used again, so a deleted service's points can be left to age out.
    CREATE TABLE series (id INTEGER PRIMARY KEY AUTOINCREMENT, service_id TEXT NOT NULL UNIQUE);
    -- A span of time in which the monitor ran, with the host's totals. Ids follow the order of
    -- writing, which a step of the clock does not disturb.
    CREATE TABLE steps (
        id INTEGER PRIMARY KEY, width INTEGER NOT NULL, time INTEGER NOT NULL,
        trimmed INTEGER NOT NULL DEFAULT 0, -- its points were given up to the size cap
        seconds INTEGER NOT NULL,
        fast INTEGER, bounced INTEGER, rebuffered INTEGER, other INTEGER, cpu_us INTEGER,
        UNIQUE (width, time)
    );
    CREATE INDEX steps_by_age ON steps (width, id);
    CREATE TABLE points (
        step INTEGER, series INTEGER,
        fast INTEGER, bounced INTEGER, rebuffered INTEGER, other INTEGER, cpu_us INTEGER,
        PRIMARY KEY (step, series)
    ) WITHOUT ROWID;
    -- The last buffered second to be written, so that a reader counts none twice.
    CREATE TABLE progress (serial INTEGER NOT NULL);
    INSERT INTO progress VALUES (0);
    """,
    """
    -- The part of cpu_us that is put down to copying. NULL where it was not recorded.
    ALTER TABLE steps ADD COLUMN copy_cpu_us INTEGER;
    ALTER TABLE points ADD COLUMN copy_cpu_us INTEGER;
    """,
    """
    -- By how much the copies' weight exceeds the bytes that they delivered.
    ALTER TABLE steps ADD COLUMN compressed_away INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE points ADD COLUMN compressed_away INTEGER NOT NULL DEFAULT 0;
    """,
    """
    -- Unbroken stretches of watched seconds. The latest is in `progress` until another begins.
    CREATE TABLE runs (id INTEGER PRIMARY KEY, start INTEGER NOT NULL, stop INTEGER NOT NULL);
    ALTER TABLE progress ADD COLUMN run_start INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE progress ADD COLUMN run_stop INTEGER NOT NULL DEFAULT 0;
    """,
)
