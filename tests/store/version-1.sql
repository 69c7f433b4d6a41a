-- Synthetic turns as version 1 stores them for the owner key-1, with their expiry moved far off. Never regenerate.
CREATE TABLE codexbridge (key TEXT PRIMARY KEY, expires REAL NOT NULL, value BLOB NOT NULL);
CREATE INDEX codexbridge_expires ON codexbridge (expires);
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:item:msg_1', 1e12, CAST('resp_1' AS BLOB));
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:turn:resp_1', 1e12, CAST('{"version":1,"ancestors":[],"input":[{"type":"message","role":"user","content":"1"}],"output":[{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"re 1"}]}],"response":{"id":"resp_1","object":"response","status":"completed"}}' AS BLOB));
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:item:msg_2', 1e12, CAST('resp_2' AS BLOB));
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:turn:resp_2', 1e12, CAST('{"version":1,"ancestors":["resp_1"],"input":[{"type":"message","role":"user","content":"2"}],"output":[{"type":"message","id":"msg_2","role":"assistant","content":[{"type":"output_text","text":"re 2"}]}],"response":{"id":"resp_2","object":"response","status":"completed"}}' AS BLOB));
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:item:msg_3', 1e12, CAST('resp_3' AS BLOB));
INSERT INTO codexbridge VALUES ('be2974546978e3739e6d6da85c4be9f3:turn:resp_3', 1e12, CAST('{"version":1,"ancestors":["resp_1","resp_2"],"input":[{"type":"message","role":"user","content":"3"}],"output":[{"type":"message","id":"msg_3","role":"assistant","content":[{"type":"output_text","text":"re 3"}]}],"response":{"id":"resp_3","object":"response","status":"completed"}}' AS BLOB));
