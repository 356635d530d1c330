-- An outbox of format 1 with the state of its tallies, and an undelivered effect. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE evidence_requests (
  id TEXT PRIMARY KEY, due REAL NOT NULL, effects TEXT NOT NULL);
INSERT INTO "evidence_requests" VALUES('36bfe97022fba3a1b7f22bebbdc39615.done',0.0,'[{"event_id": "468a7f4f57038507b04fbe7b8337dc85", "time": "2026-12-29 13:12:39.926071+00:00", "token": "v1~run~action~parent~key", "kind": "write", "target": "account:acme", "scopes": [], "change": {"cents": 12}, "principal": null, "idempotency_key": null, "ref": null, "digest": null, "content": null, "batch": {}, "has_kind": true}]');
CREATE TABLE evidence_requests_state (format INTEGER NOT NULL, seals TEXT);
INSERT INTO "evidence_requests_state" VALUES(1,'{"open": {}, "unsent": [{"evidence.schema.version": 1, "evidence.stage": "tally", "evidence.event.id": "c7b20ea43a5bb2eb09d13bb1c5972324", "evidence.component": "service", "evidence.time": 1798549959989868, "evidence.tally.stream": "3cc67c9b13a5.18413e", "evidence.tally.number": 2, "evidence.tally.since": 1798549959926071, "evidence.tally.runs": "run=1!"}], "set_aside": [], "stream": "3cc67c9b13a5.18413e", "number": 3, "counted": {"3cc67c9b13a5.18413e:2": ["468a7f4f57038507b04fbe7b8337dc85"]}}');
CREATE TABLE evidence_requests_workers (
  id TEXT PRIMARY KEY, due REAL NOT NULL, settled INTEGER NOT NULL);
INSERT INTO "evidence_requests_workers" VALUES('145a5d13e2997b791b6a9c1d34cb956f',1.79854997093752765656e+09,1798549960937510);
COMMIT;
