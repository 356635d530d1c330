-- An outbox of format 2, with undelivered records. Never regenerate it.
CREATE TABLE accounts (name text PRIMARY KEY, balance bigint);
INSERT INTO accounts VALUES ('acme', 100);

BEGIN;

CREATE TABLE IF NOT EXISTS evidence_outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  txn INTEGER,
  table_name TEXT,
  row_key BLOB,
  nonce INTEGER DEFAULT (random()),
  time INTEGER DEFAULT (CAST(round((julianday('now') - 2440587.5) * 864e5) AS INTEGER) * 1000),
  token TEXT,
  operation TEXT,
  old TEXT,
  new TEXT
);

CREATE INDEX IF NOT EXISTS evidence_outbox_order
ON evidence_outbox (txn, table_name, row_key);

INSERT INTO sqlite_sequence SELECT 'evidence_outbox', 0
WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'evidence_outbox');

CREATE TABLE IF NOT EXISTS evidence_conflicts (table_name, offered, row_key, old);

CREATE TABLE IF NOT EXISTS evidence_lookups (table_name COLLATE NOCASE, query);

CREATE TABLE IF NOT EXISTS evidence_state (format INTEGER NOT NULL, seals TEXT);

DELETE FROM evidence_conflicts;

DELETE FROM evidence_lookups;

ALTER TABLE evidence_state ADD COLUMN since INTEGER;

ALTER TABLE evidence_state ADD COLUMN triggers TEXT;

INSERT INTO evidence_state (format) SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM evidence_state);

CREATE TRIGGER "evidence_before_insert_accounts" BEFORE INSERT ON "accounts" BEGIN
  DELETE FROM evidence_conflicts
  WHERE rowid < (SELECT max(rowid) FROM evidence_conflicts) - 100;
  INSERT INTO evidence_conflicts
  SELECT 'accounts', '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")),
    (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY"),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof("balance") WHEN 'text' THEN '"' || replace(replace("balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "balance" WHEN 'blob' THEN '"' || lower(hex("balance")) || '"' WHEN 'real' THEN replace(quote("balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof("name") WHEN 'text' THEN '"' || replace(replace("name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "name" WHEN 'blob' THEN '"' || lower(hex("name")) || '"' WHEN 'real' THEN replace(quote("name"), 'Inf', '9e999') ELSE 'null' END) || '}' FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY")
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW WHERE (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY") IS NOT NULL;
  INSERT INTO evidence_conflicts
  SELECT 'accounts', '1' || ',' || quote((SELECT NEW._rowid_)),
    (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY"),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof("balance") WHEN 'text' THEN '"' || replace(replace("balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "balance" WHEN 'blob' THEN '"' || lower(hex("balance")) || '"' WHEN 'real' THEN replace(quote("balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof("name") WHEN 'text' THEN '"' || replace(replace("name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "name" WHEN 'blob' THEN '"' || lower(hex("name")) || '"' WHEN 'real' THEN replace(quote("name"), 'Inf', '9e999') ELSE 'null' END) || '}' FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY")
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW WHERE (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY") IS NOT NULL;
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT DISTINCT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), table_name, row_key, 'same', old, old
  FROM evidence_conflicts WHERE table_name = 'accounts' AND offered IN (SELECT '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW UNION ALL SELECT '1' || ',' || quote((SELECT NEW._rowid_)) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW)
  ORDER BY row_key = (SELECT CAST(quote(NEW."name") AS BLOB));
  DELETE FROM evidence_outbox WHERE id >= (SELECT max(id) FROM evidence_outbox) - 2
  AND +table_name = 'accounts' AND token IS NULL;
END;

CREATE TRIGGER "evidence_before_update_accounts" BEFORE UPDATE ON "accounts" BEGIN
  INSERT INTO evidence_conflicts
  SELECT 'accounts', '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")),
    (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB)),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof("balance") WHEN 'text' THEN '"' || replace(replace("balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "balance" WHEN 'blob' THEN '"' || lower(hex("balance")) || '"' WHEN 'real' THEN replace(quote("balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof("name") WHEN 'text' THEN '"' || replace(replace("name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "name" WHEN 'blob' THEN '"' || lower(hex("name")) || '"' WHEN 'real' THEN replace(quote("name"), 'Inf', '9e999') ELSE 'null' END) || '}' FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB))
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW WHERE (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE ("name") = (SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts") COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB)) IS NOT NULL;
  INSERT INTO evidence_conflicts
  SELECT 'accounts', '1' || ',' || quote((SELECT NEW._rowid_)),
    (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB)),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof("balance") WHEN 'text' THEN '"' || replace(replace("balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "balance" WHEN 'blob' THEN '"' || lower(hex("balance")) || '"' WHEN 'real' THEN replace(quote("balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof("name") WHEN 'text' THEN '"' || replace(replace("name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN "name" WHEN 'blob' THEN '"' || lower(hex("name")) || '"' WHEN 'real' THEN replace(quote("name"), 'Inf', '9e999') ELSE 'null' END) || '}' FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB))
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW WHERE (SELECT CAST(quote("name") AS BLOB) FROM "accounts" WHERE (_rowid_) = (SELECT NEW._rowid_) COLLATE "BINARY" AND CAST(quote("name") AS BLOB) <> CAST(quote(OLD."name") AS BLOB)) IS NOT NULL;
  DELETE FROM evidence_outbox WHERE id >= (SELECT max(id) FROM evidence_outbox) - 2
  AND +table_name = 'accounts' AND token IS NULL;
END;

CREATE TRIGGER "evidence_insert_accounts" AFTER INSERT ON "accounts" BEGIN
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT DISTINCT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), table_name, row_key, 'retire', old, NULL
  FROM evidence_conflicts WHERE table_name = 'accounts' AND offered IN (SELECT '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW UNION ALL SELECT '1' || ',' || quote((SELECT NEW._rowid_)) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW)
  ORDER BY row_key = (SELECT CAST(quote(NEW."name") AS BLOB));
  DELETE FROM evidence_conflicts WHERE table_name = 'accounts'
  AND row_key IN (SELECT row_key FROM evidence_conflicts WHERE table_name = 'accounts' AND offered IN (SELECT '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW UNION ALL SELECT '1' || ',' || quote((SELECT NEW._rowid_)) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW));
  UPDATE evidence_outbox SET operation = 'delete', row_key = CAST(quote(NEW."name") AS BLOB)
  WHERE id = (SELECT max(id) FROM evidence_outbox) AND id > (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox')
  AND table_name = 'accounts' AND operation IN ('delete', 'retire');
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), 'accounts', (SELECT CAST(quote(NEW."name") AS BLOB)),
    'insert',
    (SELECT NULL),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof(NEW."balance") WHEN 'text' THEN '"' || replace(replace(NEW."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN NEW."balance" WHEN 'blob' THEN '"' || lower(hex(NEW."balance")) || '"' WHEN 'real' THEN replace(quote(NEW."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(NEW."name") WHEN 'text' THEN '"' || replace(replace(NEW."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN NEW."name" WHEN 'blob' THEN '"' || lower(hex(NEW."name")) || '"' WHEN 'real' THEN replace(quote(NEW."name"), 'Inf', '9e999') ELSE 'null' END) || '}')
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD, (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW;
  DELETE FROM evidence_outbox WHERE id >= (SELECT max(id) FROM evidence_outbox) - 2
  AND +table_name = 'accounts' AND token IS NULL;
END;

CREATE TRIGGER "evidence_update_accounts" AFTER UPDATE ON "accounts" BEGIN
  DELETE FROM evidence_conflicts WHERE table_name = 'accounts'
  AND row_key = CAST(quote(OLD."name") AS BLOB)
  AND old = (SELECT (SELECT '{' || ('"balance"' || ':' || CASE typeof(OLD."balance") WHEN 'text' THEN '"' || replace(replace(OLD."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."balance" WHEN 'blob' THEN '"' || lower(hex(OLD."balance")) || '"' WHEN 'real' THEN replace(quote(OLD."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(OLD."name") WHEN 'text' THEN '"' || replace(replace(OLD."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."name" WHEN 'blob' THEN '"' || lower(hex(OLD."name")) || '"' WHEN 'real' THEN replace(quote(OLD."name"), 'Inf', '9e999') ELSE 'null' END) || '}') FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD);
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT DISTINCT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), table_name, row_key, 'retire', old, NULL
  FROM evidence_conflicts WHERE table_name = 'accounts' AND offered IN (SELECT '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW UNION ALL SELECT '1' || ',' || quote((SELECT NEW._rowid_)) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW)
  ORDER BY row_key = (SELECT CAST(quote(NEW."name") AS BLOB));
  DELETE FROM evidence_conflicts WHERE table_name = 'accounts'
  AND row_key IN (SELECT row_key FROM evidence_conflicts WHERE table_name = 'accounts' AND offered IN (SELECT '0' || ',' || quote((SELECT "name" FROM (SELECT NEW."name" AS "name") AS "accounts")) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW UNION ALL SELECT '1' || ',' || quote((SELECT NEW._rowid_)) FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW));
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), 'accounts', (SELECT CAST(quote(NEW."name") AS BLOB)),
    /* all columns */ (SELECT CASE WHEN (SELECT (OLD."name" COLLATE BINARY, OLD."balance" COLLATE BINARY) IS (NEW."name", NEW."balance"))
      AND (SELECT length(sql) FROM sqlite_master WHERE type = 'table' AND name = 'accounts' COLLATE NOCASE) = 61
      THEN 'same' ELSE 'update' END
      FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD, (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW) /* end */,
    (SELECT '{' || ('"balance"' || ':' || CASE typeof(OLD."balance") WHEN 'text' THEN '"' || replace(replace(OLD."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."balance" WHEN 'blob' THEN '"' || lower(hex(OLD."balance")) || '"' WHEN 'real' THEN replace(quote(OLD."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(OLD."name") WHEN 'text' THEN '"' || replace(replace(OLD."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."name" WHEN 'blob' THEN '"' || lower(hex(OLD."name")) || '"' WHEN 'real' THEN replace(quote(OLD."name"), 'Inf', '9e999') ELSE 'null' END) || '}'),
    (SELECT '{' || ('"balance"' || ':' || CASE typeof(NEW."balance") WHEN 'text' THEN '"' || replace(replace(NEW."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN NEW."balance" WHEN 'blob' THEN '"' || lower(hex(NEW."balance")) || '"' WHEN 'real' THEN replace(quote(NEW."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(NEW."name") WHEN 'text' THEN '"' || replace(replace(NEW."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN NEW."name" WHEN 'blob' THEN '"' || lower(hex(NEW."name")) || '"' WHEN 'real' THEN replace(quote(NEW."name"), 'Inf', '9e999') ELSE 'null' END) || '}')
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD, (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW;
  DELETE FROM evidence_outbox WHERE id >= (SELECT max(id) FROM evidence_outbox) - 2
  AND +table_name = 'accounts' AND token IS NULL;
END;

CREATE TRIGGER "evidence_delete_accounts" AFTER DELETE ON "accounts" BEGIN
  DELETE FROM evidence_conflicts WHERE table_name = 'accounts'
  AND row_key = CAST(quote(OLD."name") AS BLOB)
  AND old = (SELECT (SELECT '{' || ('"balance"' || ':' || CASE typeof(OLD."balance") WHEN 'text' THEN '"' || replace(replace(OLD."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."balance" WHEN 'blob' THEN '"' || lower(hex(OLD."balance")) || '"' WHEN 'real' THEN replace(quote(OLD."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(OLD."name") WHEN 'text' THEN '"' || replace(replace(OLD."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."name" WHEN 'blob' THEN '"' || lower(hex(OLD."name")) || '"' WHEN 'real' THEN replace(quote(OLD."name"), 'Inf', '9e999') ELSE 'null' END) || '}') FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD);
  INSERT INTO evidence_outbox (txn, table_name, row_key, operation, old, new)
  SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'evidence_outbox'), 'accounts', (SELECT CAST(quote(OLD."name") AS BLOB)),
    'delete',
    (SELECT '{' || ('"balance"' || ':' || CASE typeof(OLD."balance") WHEN 'text' THEN '"' || replace(replace(OLD."balance", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."balance" WHEN 'blob' THEN '"' || lower(hex(OLD."balance")) || '"' WHEN 'real' THEN replace(quote(OLD."balance"), 'Inf', '9e999') ELSE 'null' END || ',' || '"name"' || ':' || CASE typeof(OLD."name") WHEN 'text' THEN '"' || replace(replace(OLD."name", '\', '\\'), '"', '\"') || '"'  WHEN 'integer' THEN OLD."name" WHEN 'blob' THEN '"' || lower(hex(OLD."name")) || '"' WHEN 'real' THEN replace(quote(OLD."name"), 'Inf', '9e999') ELSE 'null' END) || '}'),
    (SELECT NULL)
  FROM (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS OLD, (SELECT '(gone)' AS "name", '(gone)' AS "balance") AS NEW;
  DELETE FROM evidence_outbox WHERE id >= (SELECT max(id) FROM evidence_outbox) - 2
  AND +table_name = 'accounts' AND token IS NULL;
END;

INSERT INTO evidence_lookups VALUES ('accounts', 'SELECT ''accounts'', x'''', ''no_row'', NULL, :label WHERE :target = '''' OR (:verb = ''delete'' AND NOT EXISTS (SELECT 1 FROM main."accounts" WHERE instr(:target, ''account:'') = 1 AND "accounts"."name" IN (substr(:target, 9), iif(CAST(substr(:target, 9) AS NUMERIC) || '''' = substr(:target, 9), CAST(substr(:target, 9) AS NUMERIC), NULL)))) UNION ALL SELECT ''accounts'', CAST(quote("name") AS BLOB), ''same'', ''{'' || (''"balance"'' || '':'' || CASE typeof("accounts"."balance") WHEN ''text'' THEN ''"'' || replace(replace("accounts"."balance", ''\'', ''\\''), ''"'', ''\"'') || ''"''  WHEN ''integer'' THEN "accounts"."balance" WHEN ''blob'' THEN ''"'' || lower(hex("accounts"."balance")) || ''"'' WHEN ''real'' THEN replace(quote("accounts"."balance"), ''Inf'', ''9e999'') ELSE ''null'' END || '','' || ''"name"'' || '':'' || CASE typeof("accounts"."name") WHEN ''text'' THEN ''"'' || replace(replace("accounts"."name", ''\'', ''\\''), ''"'', ''\"'') || ''"''  WHEN ''integer'' THEN "accounts"."name" WHEN ''blob'' THEN ''"'' || lower(hex("accounts"."name")) || ''"'' WHEN ''real'' THEN replace(quote("accounts"."name"), ''Inf'', ''9e999'') ELSE ''null'' END) || ''}'', ''{'' || (''"balance"'' || '':'' || CASE typeof("accounts"."balance") WHEN ''text'' THEN ''"'' || replace(replace("accounts"."balance", ''\'', ''\\''), ''"'', ''\"'') || ''"''  WHEN ''integer'' THEN "accounts"."balance" WHEN ''blob'' THEN ''"'' || lower(hex("accounts"."balance")) || ''"'' WHEN ''real'' THEN replace(quote("accounts"."balance"), ''Inf'', ''9e999'') ELSE ''null'' END || '','' || ''"name"'' || '':'' || CASE typeof("accounts"."name") WHEN ''text'' THEN ''"'' || replace(replace("accounts"."name", ''\'', ''\\''), ''"'', ''\"'') || ''"''  WHEN ''integer'' THEN "accounts"."name" WHEN ''blob'' THEN ''"'' || lower(hex("accounts"."name")) || ''"'' WHEN ''real'' THEN replace(quote("accounts"."name"), ''Inf'', ''9e999'') ELSE ''null'' END) || ''}'' FROM main."accounts" WHERE instr(:target, ''account:'') = 1 AND "accounts"."name" IN (substr(:target, 9), iif(CAST(substr(:target, 9) AS NUMERIC) || '''' = substr(:target, 9), CAST(substr(:target, 9) AS NUMERIC), NULL)) AND :verb = ''update'' AND :has_change');

UPDATE evidence_state SET format = 2, since = CAST((julianday('now') - 2440587.5) * 864e5 AS INTEGER) * 1000, triggers = '{"accounts": {"evidence_before_insert_accounts": "a2bd8146c47374f4", "evidence_before_update_accounts": "72d1b212c09f104c", "evidence_insert_accounts": "27e575ad867cd1b4", "evidence_update_accounts": "0ea282e5d83e203b", "evidence_delete_accounts": "6427ca5a01ad3e90"}}';

COMMIT;

INSERT INTO "evidence_outbox" VALUES(1,0,'accounts',X'2761636D6527',-3912927447513403708,1798541451858000,'v1~01a2c16ca23b7f9e8f2659e2f429421d~01a2c16ca2487765b5bfdd0fb74183d5~23240bd30792f80542ddc6ca80f9c37a~fa0cde5e~01a2c16ca23b7f9e8f2659e2f429421d~23240bd30792f805','update','{"balance":100,"name":"acme"}','{"balance":105,"name":"acme"}');
INSERT INTO "evidence_outbox" VALUES(2,0,'accounts',X'2761636D6527',-5134678571709905685,1798541451860000,'v1~01a2c16ca23b7f9e8f2659e2f429421d~01a2c16ca2487765b5bfdd0fb74183d5~23240bd30792f80542ddc6ca80f9c37a~fa0cde5e~01a2c16ca23b7f9e8f2659e2f429421d~23240bd30792f805','update','{"balance":105,"name":"acme"}','{"balance":112,"name":"acme"}');
INSERT INTO "evidence_outbox" VALUES(3,2,'accounts',X'2761636D6527',-4793554553677089475,1798541452032000,'v1~01a2c16ca2fe78ada5df4c1c540e10e2~01a2c16ca2fe7fbfbfce20972cb65156~4691ea22b7ed0dc315ce8dc6f4973e92~fa0cde5e~01a2c16ca2fe78ada5df4c1c540e10e2~4691ea22b7ed0dc3','same','{"balance":112,"name":"acme"}','{"balance":112,"name":"acme"}');
