-- An outbox of format 2, with undelivered records. Never regenerate it.
CREATE TABLE accounts (name text PRIMARY KEY, balance bigint);
INSERT INTO accounts VALUES ('acme', 100);

BEGIN;

CREATE SCHEMA IF NOT EXISTS otel_evidence;

CREATE TABLE IF NOT EXISTS otel_evidence.outbox (
  txn bigint NOT NULL DEFAULT txid_current(),
  table_name text COLLATE "C" NOT NULL,
  row_key bigint NOT NULL,
  id bigint NOT NULL,
  time timestamptz NOT NULL DEFAULT clock_timestamp(),
  token text,
  operation text NOT NULL,
  old text,
  new text,
  PRIMARY KEY (txn, table_name, row_key, id)
);

ALTER TABLE otel_evidence.outbox ALTER id DROP IDENTITY IF EXISTS,
ALTER id SET DEFAULT set_config('evidence.record', greatest(
  nullif(current_setting('evidence.record', true), '')::bigint + 1,
  (date_part('epoch', clock_timestamp()) * 1e6::float8)::bigint)::text, true)::bigint;

CREATE TABLE IF NOT EXISTS otel_evidence.state (format integer NOT NULL, seals text);

ALTER TABLE otel_evidence.state REPLICA IDENTITY FULL,
ADD IF NOT EXISTS since timestamptz, ADD IF NOT EXISTS triggers jsonb;

INSERT INTO otel_evidence.state (format) SELECT 0
WHERE NOT EXISTS (SELECT FROM otel_evidence.state);

CREATE FUNCTION otel_evidence.conflict_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('transaction_isolation') <> 'serializable' THEN
    BEGIN
      SELECT hashtextextended(ROW(held."name")::text, 0), json_build_object('balance', held."balance", 'name', held."name")::text INTO _key, _old
      FROM "public"."accounts" AS held WHERE (name) OPERATOR(pg_catalog.=) (SELECT name FROM (SELECT NEW.*) AS offered) LIMIT 1;
    EXCEPTION WHEN OTHERS THEN _old := NULL;
    END;
    IF _old IS NOT NULL THEN
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, 'same', _old, _old;
    _text := set_config('evidence.aim', '', true);
    END IF;
  END IF;
  RETURN NEW;
END
$watch$;

CREATE TRIGGER evidence_conflict BEFORE INSERT ON "public"."accounts" FOR EACH ROW
WHEN (current_setting('evidence.context', true) <> '' AND strpos(coalesce(nullif(current_setting('evidence.target', true), ''), 'K'), 'K') > 0)
EXECUTE FUNCTION otel_evidence.conflict_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_conflict;

CREATE FUNCTION otel_evidence.insert_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('evidence.context', true) <> '' THEN
    BEGIN
      _key := hashtextextended(ROW(NEW."name")::text, 0); _operation := 'insert'; _new := json_build_object('balance', NEW."balance", 'name', NEW."name")::text;
    EXCEPTION WHEN OTHERS THEN _operation := 'unreadable'; _old := NULL; _new := NULL;
    END;
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, _operation, _old, _new;
    _text := set_config('evidence.aim', '', true);
  END IF;
  RETURN NULL;
END
$watch$;

CREATE TRIGGER evidence_insert AFTER INSERT ON "public"."accounts" FOR EACH ROW
EXECUTE FUNCTION otel_evidence.insert_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_insert;

CREATE FUNCTION otel_evidence.update_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('evidence.context', true) <> '' THEN
    BEGIN
      _key := hashtextextended(ROW(NEW."name")::text, 0); _old := json_build_object('balance', OLD."balance", 'name', OLD."name")::text; _new := json_build_object('balance', NEW."balance", 'name', NEW."name")::text;
      _operation := CASE WHEN OLD *= NEW THEN 'same' ELSE 'update' END;
    EXCEPTION WHEN OTHERS THEN _operation := 'unreadable'; _old := NULL; _new := NULL;
    END;
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, _operation, _old, _new;
    _text := set_config('evidence.aim', '', true);
  END IF;
  RETURN NULL;
END
$watch$;

CREATE TRIGGER evidence_update AFTER UPDATE ON "public"."accounts" FOR EACH ROW
EXECUTE FUNCTION otel_evidence.update_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_update;

CREATE FUNCTION otel_evidence.delete_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('evidence.context', true) <> '' THEN
    BEGIN
      _key := hashtextextended(ROW(OLD."name")::text, 0); _operation := 'delete'; _old := json_build_object('balance', OLD."balance", 'name', OLD."name")::text;
    EXCEPTION WHEN OTHERS THEN _operation := 'unreadable'; _old := NULL; _new := NULL;
    END;
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, _operation, _old, _new;
    _text := set_config('evidence.aim', '', true);
  END IF;
  RETURN NULL;
END
$watch$;

CREATE TRIGGER evidence_delete AFTER DELETE ON "public"."accounts" FOR EACH ROW
EXECUTE FUNCTION otel_evidence.delete_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_delete;

CREATE FUNCTION otel_evidence.truncate_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('evidence.context', true) <> '' THEN
    BEGIN
      INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      hashtextextended(ROW(gone."name")::text, 0), 'delete', json_build_object('balance', gone."balance", 'name', gone."name")::text, NULL
      FROM "public"."accounts" AS gone WHERE gone.tableoid = TG_RELID OR TG_RELID = '"public"."accounts"'::regclass AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = gone.tableoid AND tgname = 'evidence_truncate');
    _text := set_config('evidence.aim', '', true);
    EXCEPTION WHEN OTHERS THEN _operation := 'unreadable'; _old := NULL; _new := NULL;
    END;
    IF _operation IS NOT NULL OR current_setting('transaction_isolation') NOT LIKE 'read %' THEN
    _operation := 'unreadable'; _old := NULL; _new := NULL;
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, _operation, _old, _new;
    _text := set_config('evidence.aim', '', true);
    END IF;
  END IF;
  RETURN NULL;
END
$watch$;

CREATE TRIGGER evidence_truncate BEFORE TRUNCATE ON "public"."accounts" FOR EACH STATEMENT
EXECUTE FUNCTION otel_evidence.truncate_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_truncate;

CREATE FUNCTION otel_evidence.no_row_bc62a3c14fec277e() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $watch$
#variable_conflict use_column
DECLARE
  _key bigint := 0; _operation text; _old text; _new text; _text text;
BEGIN
  IF current_setting('evidence.aim', true) <> '' AND current_setting('evidence.context', true) <> '' THEN
    IF coalesce(split_part(current_setting('evidence.target', true), ':', 2), '') = '' AND starts_with(current_setting('evidence.aim', true), ':') THEN
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      0, 'no_row', NULL, left(current_setting('evidence.aim', true), 100);
    _text := set_config('evidence.aim', '', true);
    ELSIF TG_OP = 'DELETE' THEN
    BEGIN
      _text := convert_from(decode(split_part(current_setting('evidence.target', true), ':', 2), 'hex'), 'UTF8');
      IF starts_with(_text, 'account:') THEN SELECT hashtextextended(ROW(held."name")::text, 0), json_build_object('balance', held."balance", 'name', held."name")::text INTO _key, _old
      FROM "public"."accounts" AS held WHERE held."name" OPERATOR(pg_catalog.=) CAST(substr(_text, length('account:') + 1) AS text) LIMIT 1; END IF;
    EXCEPTION WHEN OTHERS THEN RETURN NULL;
    END;
    IF _old IS NULL THEN
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      0, 'no_row', NULL, left(current_setting('evidence.aim', true), 100);
    _text := set_config('evidence.aim', '', true);
    END IF;
    ELSIF TG_OP = 'UPDATE' AND strpos(current_setting('evidence.target', true), 'C') > 0 THEN
    BEGIN
      _text := convert_from(decode(split_part(current_setting('evidence.target', true), ':', 2), 'hex'), 'UTF8');
      IF starts_with(_text, 'account:') THEN SELECT hashtextextended(ROW(held."name")::text, 0), json_build_object('balance', held."balance", 'name', held."name")::text INTO _key, _old
      FROM "public"."accounts" AS held WHERE held."name" OPERATOR(pg_catalog.=) CAST(substr(_text, length('account:') + 1) AS text) LIMIT 1; END IF;
    EXCEPTION WHEN OTHERS THEN _old := NULL;
    END;
    IF _old IS NOT NULL THEN
    INSERT INTO otel_evidence.outbox (table_name, token, row_key, operation, old, new)
    SELECT 'accounts', left(nullif(current_setting('evidence.context', true), ''), 1025),
      _key, 'same', _old, _old;
    _text := set_config('evidence.aim', '', true);
    END IF;
    END IF;
  END IF;
  RETURN NULL;
END
$watch$;

CREATE TRIGGER evidence_no_row AFTER INSERT OR UPDATE OR DELETE ON "public"."accounts" FOR EACH STATEMENT
EXECUTE FUNCTION otel_evidence.no_row_bc62a3c14fec277e();

ALTER TABLE "public"."accounts" ENABLE ALWAYS TRIGGER evidence_no_row;

REVOKE ALL ON SCHEMA otel_evidence FROM PUBLIC;

REVOKE ALL ON ALL TABLES IN SCHEMA otel_evidence FROM PUBLIC;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA otel_evidence FROM PUBLIC;

UPDATE otel_evidence.state SET format = 2, since = clock_timestamp(), triggers = (SELECT jsonb_object_agg(column1, column2) FROM (VALUES ('accounts', (SELECT coalesce(jsonb_object_agg(part, version), '{}') FROM (
  SELECT concat_ws(' ', tgname, nullif(tgrelid, to_regclass('"accounts"'))), pg_trigger.xmin || ' ' || pg_proc.xmin
  FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid WHERE starts_with(tgname, 'evidence_')
  AND tgrelid IN (SELECT relid FROM pg_partition_tree(to_regclass('"accounts"')) UNION SELECT to_regclass('"accounts"'))
  UNION ALL
  SELECT 'file ' || pg_class.oid, relfilenode::text
  FROM pg_partition_tree(to_regclass('"accounts"')) JOIN pg_class ON pg_class.oid = relid WHERE relkind = 'r'
  AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgname = 'evidence_truncate')
) AS versions (part, version)))) AS each);

COMMIT;

INSERT INTO otel_evidence.outbox VALUES (726, 'accounts', 7534039437499479120, 1798541455694971, '2026-12-29 10:50:55.695087+00', 'v1~01a2c16cb13c7d5db733f837f67efd4e~01a2c16cb1447dbf81cdb07ab513c7db~2f5617c3c5bdfcfecaee51a3b4f4f32b~fa0cde5e~01a2c16cb13c7d5db733f837f67efd4e~2f5617c3c5bdfcfe', 'update', '{"balance" : 100, "name" : "acme"}', '{"balance" : 105, "name" : "acme"}');
INSERT INTO otel_evidence.outbox VALUES (726, 'accounts', 7534039437499479120, 1798541455701734, '2026-12-29 10:50:55.701737+00', 'v1~01a2c16cb13c7d5db733f837f67efd4e~01a2c16cb1447dbf81cdb07ab513c7db~2f5617c3c5bdfcfecaee51a3b4f4f32b~fa0cde5e~01a2c16cb13c7d5db733f837f67efd4e~2f5617c3c5bdfcfe', 'update', '{"balance" : 105, "name" : "acme"}', '{"balance" : 112, "name" : "acme"}');
INSERT INTO otel_evidence.outbox VALUES (727, 'accounts', 7534039437499479120, 1798541455710598, '2026-12-29 10:50:55.710601+00', 'v1~01a2c16cb15b756dbd854e3c558fcbd5~01a2c16cb15b796188a6cec2debe09da~85f3a4e65ff46447c903c0d77055614f~fa0cde5e~01a2c16cb15b756dbd854e3c558fcbd5~85f3a4e65ff46447', 'same', '{"balance" : 112, "name" : "acme"}', '{"balance" : 112, "name" : "acme"}');
