BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE api_keys (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	role TEXT NOT NULL, 
	prefixes JSON, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, 
	CONSTRAINT api_keys_pkey PRIMARY KEY (name), 
	CONSTRAINT api_keys_sha256_key UNIQUE (sha256)
);
INSERT INTO "api_keys" VALUES('ci','77ea0bbb68709a669c3dc797abc7f553dffc25dde4134d1984016dc1bb1888dd','submit',NULL,'2026-12-27 10:02:49.803000',NULL);
INSERT INTO "api_keys" VALUES('revoked','b50e566173d6925867b5e818979b76f6ce1eeacdfdc8590cf1e57b3e051df124','submit',NULL,'2026-12-27 10:02:57.583000','2026-12-27 10:03:09.426000');
INSERT INTO "api_keys" VALUES('confined','24763815d5b0e029dd12d57c7bde2dfab2862b242208a16736e9f245cd908a3a','read','["@ROOT@/zoo/x"]','2026-12-27 10:03:04.109000',NULL);
CREATE TABLE batches (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	source TEXT, 
	selection JSON NOT NULL, 
	destination TEXT NOT NULL, 
	destination_root TEXT NOT NULL, 
	destination_template TEXT NOT NULL, 
	naming JSON NOT NULL, 
	pipeline_digest TEXT NOT NULL, 
	pipeline_name TEXT, 
	options JSON NOT NULL, 
	dry_run BOOLEAN NOT NULL, 
	submitted_by TEXT NOT NULL, 
	submitter_prefixes JSON, 
	stage TEXT NOT NULL, 
	pages INTEGER NOT NULL, 
	listed_to TEXT, 
	not_before DATETIME NOT NULL, 
	error JSON, 
	total INTEGER NOT NULL, 
	jobs INTEGER NOT NULL, 
	succeeded INTEGER NOT NULL, 
	failed INTEGER NOT NULL, 
	cancelled INTEGER NOT NULL, 
	cached INTEGER NOT NULL, 
	none INTEGER NOT NULL, 
	structure INTEGER NOT NULL, 
	regional INTEGER NOT NULL, 
	numeric INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	CONSTRAINT batches_pkey PRIMARY KEY (number), 
	CONSTRAINT batches_stage_check CHECK (stage IN ('listing', 'queuing', 'done', 'stopped')), 
	CONSTRAINT batches_pipeline_digest_fkey FOREIGN KEY(pipeline_digest) REFERENCES pipeline_documents (digest), 
	CONSTRAINT batches_id_key UNIQUE (id)
);
INSERT INTO "batches" VALUES(1,'ce3a3b551748dba0ae8f1563','@ROOT@/zoo/many/','{"include":[],"exclude":[]}','@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/','@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563','{path}','{"model":null,"version":null}','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',0,'admin',NULL,'done',3,NULL,'2026-12-27 10:03:18.606000',NULL,2,2,1,1,0,1,0,0,0,1,'2026-12-27 10:03:18.365000','2026-12-27 10:03:19.070000');
CREATE TABLE callbacks (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	subject_id TEXT NOT NULL, 
	url TEXT NOT NULL, 
	body TEXT NOT NULL, 
	state TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DATETIME NOT NULL, 
	last_error TEXT, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT callbacks_pkey PRIMARY KEY (number)
);
INSERT INTO "callbacks" VALUES(1,'msg_75ae0e6d3669bad83b51d5f1','1eef0a5004c96d45e9f659da','http://127.0.0.1:34099/','{"type":"job.succeeded","timestamp":"2026-12-27T10:03:16.168085Z","data":{"id":"1eef0a5004c96d45e9f659da","state":"succeeded","source":"@ROOT@/zoo/dense/model.onnx","labels":{"team":"search"},"error":null,"result":{"uri":"@ROOT@/out/dense/model.onnx","digest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f","cached":false,"verification":"numeric"}}}','delivered',1,'2026-12-27 10:03:46.315000',NULL,'2026-12-27 10:03:16.170000');
CREATE TABLE deliveries (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	trigger_name TEXT NOT NULL, 
	"key" TEXT, 
	outcome TEXT NOT NULL, 
	reason TEXT, 
	source TEXT, 
	job_id TEXT, 
	batch_id TEXT, 
	repeats INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	CONSTRAINT deliveries_pkey PRIMARY KEY (number), 
	CONSTRAINT deliveries_trigger_name_fkey FOREIGN KEY(trigger_name) REFERENCES triggers (name) ON DELETE CASCADE, 
	CONSTRAINT deliveries_trigger_name_key_key UNIQUE (trigger_name, "key")
);
INSERT INTO "deliveries" VALUES(1,'c5f8a5e51528faed191753f6','ci','304350c8400bbb31d916feca3568d48a95f70630f3298ed4e896fa385a29868f','accepted',NULL,'@ROOT@/zoo/many/relu.onnx','ce81b851f09135566f69f9c4',NULL,1,'{"source":"@ROOT@/zoo/many/relu.onnx"}','2026-12-27 10:03:19.371000');
INSERT INTO "deliveries" VALUES(2,'8535b88d4b8491925cc6ecf9','ci',NULL,'ignored','It does not lie under the trigger''s source, @ROOT@/zoo/many.','@ROOT@/zoo/dense/model.onnx',NULL,NULL,0,'{"source":"@ROOT@/zoo/dense/model.onnx"}','2026-12-27 10:03:19.495000');
CREATE TABLE idempotency_keys (
	caller TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	request_sha256 TEXT NOT NULL, 
	made_id TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT idempotency_keys_pkey PRIMARY KEY (caller, "key")
);
CREATE TABLE job_folders (
	folder TEXT NOT NULL, 
	job_number INTEGER NOT NULL, 
	CONSTRAINT job_folders_pkey PRIMARY KEY (folder, job_number), 
	CONSTRAINT job_folders_job_number_fkey FOREIGN KEY(job_number) REFERENCES jobs (number)
);
INSERT INTO "job_folders" VALUES('file:///',1);
INSERT INTO "job_folders" VALUES('file:///tmp',1);
INSERT INTO "job_folders" VALUES('@ROOT@',1);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',1);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/dense',1);
INSERT INTO "job_folders" VALUES('file:///',2);
INSERT INTO "job_folders" VALUES('file:///tmp',2);
INSERT INTO "job_folders" VALUES('@ROOT@',2);
INSERT INTO "job_folders" VALUES('@ROOT@/out',2);
INSERT INTO "job_folders" VALUES('@ROOT@/out/dense',2);
INSERT INTO "job_folders" VALUES('file:///',3);
INSERT INTO "job_folders" VALUES('file:///tmp',3);
INSERT INTO "job_folders" VALUES('@ROOT@',3);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',3);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',3);
INSERT INTO "job_folders" VALUES('file:///',4);
INSERT INTO "job_folders" VALUES('file:///tmp',4);
INSERT INTO "job_folders" VALUES('@ROOT@',4);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',4);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',4);
INSERT INTO "job_folders" VALUES('file:///',5);
INSERT INTO "job_folders" VALUES('file:///tmp',5);
INSERT INTO "job_folders" VALUES('@ROOT@',5);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',5);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',5);
INSERT INTO "job_folders" VALUES('file:///',6);
INSERT INTO "job_folders" VALUES('file:///tmp',6);
INSERT INTO "job_folders" VALUES('@ROOT@',6);
INSERT INTO "job_folders" VALUES('@ROOT@/.onnxmill',6);
INSERT INTO "job_folders" VALUES('@ROOT@/.onnxmill/store',6);
INSERT INTO "job_folders" VALUES('@ROOT@/.onnxmill/store/uploads',6);
INSERT INTO "job_folders" VALUES('@ROOT@/.onnxmill/store/uploads/ci',6);
INSERT INTO "job_folders" VALUES('@ROOT@/.onnxmill/store/uploads/ci/first',6);
INSERT INTO "job_folders" VALUES('file:///',7);
INSERT INTO "job_folders" VALUES('file:///tmp',7);
INSERT INTO "job_folders" VALUES('@ROOT@',7);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',7);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',7);
INSERT INTO "job_folders" VALUES('file:///',8);
INSERT INTO "job_folders" VALUES('file:///tmp',8);
INSERT INTO "job_folders" VALUES('@ROOT@',8);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',8);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',8);
INSERT INTO "job_folders" VALUES('file:///',9);
INSERT INTO "job_folders" VALUES('file:///tmp',9);
INSERT INTO "job_folders" VALUES('@ROOT@',9);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',9);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',9);
INSERT INTO "job_folders" VALUES('file:///',10);
INSERT INTO "job_folders" VALUES('file:///tmp',10);
INSERT INTO "job_folders" VALUES('@ROOT@',10);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',10);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/many',10);
INSERT INTO "job_folders" VALUES('file:///',11);
INSERT INTO "job_folders" VALUES('file:///tmp',11);
INSERT INTO "job_folders" VALUES('@ROOT@',11);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo',11);
INSERT INTO "job_folders" VALUES('@ROOT@/zoo/dense',11);
CREATE TABLE job_labels (
	label TEXT NOT NULL, 
	job_number INTEGER NOT NULL, 
	CONSTRAINT job_labels_pkey PRIMARY KEY (label, job_number), 
	CONSTRAINT job_labels_job_number_fkey FOREIGN KEY(job_number) REFERENCES jobs (number)
);
INSERT INTO "job_labels" VALUES('team=search',1);
CREATE TABLE job_totals (
	metric TEXT NOT NULL, 
	label TEXT NOT NULL, 
	bucket TEXT NOT NULL, 
	count BIGINT NOT NULL, 
	seconds FLOAT NOT NULL, 
	CONSTRAINT job_totals_pkey PRIMARY KEY (metric, label, bucket)
);
INSERT INTO "job_totals" VALUES('outcome','succeeded','',7,0.0);
INSERT INTO "job_totals" VALUES('stage','fetch','5.0',1,2.764733);
INSERT INTO "job_totals" VALUES('stage','load','0.01',4,0.019819);
INSERT INTO "job_totals" VALUES('stage','publish','0.25',6,0.492182);
INSERT INTO "job_totals" VALUES('stage','save','0.01',4,0.01274);
INSERT INTO "job_totals" VALUES('stage','transform','0.05',5,0.108363);
INSERT INTO "job_totals" VALUES('stage','verify','0.25',7,7.37023999999999901433e-01);
INSERT INTO "job_totals" VALUES('stage','fetch','0.25',4,0.253022);
INSERT INTO "job_totals" VALUES('stage','load','0.05',3,4.79939999999999949986e-02);
INSERT INTO "job_totals" VALUES('stage','save','0.05',3,4.99329999999999912807e-02);
INSERT INTO "job_totals" VALUES('stage','publish','0.05',1,0.035676);
INSERT INTO "job_totals" VALUES('stage','transform','0.01',2,0.012301);
INSERT INTO "job_totals" VALUES('outcome','failed','',2,0.0);
INSERT INTO "job_totals" VALUES('stage','fetch','0.05',4,1.44499000000000016319e-01);
INSERT INTO "job_totals" VALUES('outcome','cancelled','',1,0.0);
CREATE TABLE jobs (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	source_version_id TEXT, 
	destination TEXT NOT NULL, 
	pipeline_digest TEXT NOT NULL, 
	pipeline_name TEXT, 
	options JSON NOT NULL, 
	batch_id TEXT, 
	replay_of TEXT, 
	submitted_by TEXT NOT NULL, 
	submitter_prefixes JSON, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	not_before DATETIME, 
	crashes INTEGER NOT NULL, 
	outages INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	worker TEXT, 
	lease_expires_at DATETIME, 
	progress JSON, 
	timeline JSON, 
	intent JSON, 
	error JSON, 
	created_at DATETIME NOT NULL, 
	started_at DATETIME, 
	finished_at DATETIME, 
	CONSTRAINT jobs_pkey PRIMARY KEY (number), 
	CONSTRAINT jobs_lease_check CHECK ((state = 'running') = (lease_expires_at IS NOT NULL)), 
	CONSTRAINT jobs_finished_check CHECK ((state IN ('queued', 'running')) = (finished_at IS NULL)), 
	CONSTRAINT jobs_state_check CHECK (state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')), 
	CONSTRAINT jobs_pipeline_digest_fkey FOREIGN KEY(pipeline_digest) REFERENCES pipeline_documents (digest), 
	CONSTRAINT jobs_id_key UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'1eef0a5004c96d45e9f659da','@ROOT@/zoo/dense/model.onnx',NULL,'@ROOT@/out/dense/model.onnx','sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb',NULL,'{"overwrite":false,"cache":true,"labels":{"team":"search"},"timeout_seconds":null,"copy":["*.json"],"callback_url":"http://127.0.0.1:34099/","wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:13.099769Z","seconds":2.764733},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:15.864502Z","seconds":0.0062},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:15.870702Z","seconds":0.008958},{"stage":"transform","step":1,"started_at":"2026-12-27T10:03:15.879660Z","seconds":0.000073},{"stage":"transform","step":2,"started_at":"2026-12-27T10:03:15.879733Z","seconds":0.000024},{"stage":"transform","step":3,"started_at":"2026-12-27T10:03:15.879757Z","seconds":0.004747},{"stage":"transform","step":4,"started_at":"2026-12-27T10:03:15.884504Z","seconds":0.001672},{"stage":"transform","step":5,"started_at":"2026-12-27T10:03:15.886176Z","seconds":0.001553},{"stage":"transform","step":6,"started_at":"2026-12-27T10:03:15.887729Z","seconds":0.007902},{"stage":"transform","step":7,"started_at":"2026-12-27T10:03:15.895631Z","seconds":0.008008},{"stage":"transform","step":8,"started_at":"2026-12-27T10:03:15.903639Z","seconds":0.000061},{"stage":"transform","step":9,"started_at":"2026-12-27T10:03:15.903700Z","seconds":0.006547},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:15.910247Z","seconds":0.003894},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:15.914141Z","seconds":0.14796},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:16.062101Z","seconds":0.079851}]',NULL,NULL,'2026-12-27 10:03:12.564000','2026-12-27 10:03:13.070000','2026-12-27 10:03:16.149000');
INSERT INTO "jobs" VALUES(2,'7b94f1cd91b2ff16dcbe7568','@ROOT@/out/dense/model.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/7b94f1cd91b2ff16dcbe7568/model.onnx','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','tidy@1','{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:16.387676Z","seconds":0.080037},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:16.467713Z","seconds":0.020033},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:16.487746Z","seconds":0.032364},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:16.520110Z","seconds":0.012502},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:16.532612Z","seconds":0.140055},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:16.672667Z","seconds":0.089993}]',NULL,NULL,'2026-12-27 10:03:16.232000','2026-12-27 10:03:16.360000','2026-12-27 10:03:16.763000');
INSERT INTO "jobs" VALUES(3,'6ceca751fb188f8ea768fe5f','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/6ceca751fb188f8ea768fe5f/relu.onnx','sha256:a087f6c4b840a64de6d5eb033b49b4a1463d71ec2ac28bae5be4171522c9fd9d',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:16.949445Z","seconds":0.054377},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:17.003822Z","seconds":0.017736},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:17.021558Z","seconds":0.006191},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:17.027749Z","seconds":0.024988},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:17.052737Z","seconds":0.059863},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:17.112600Z","seconds":0.035676}]',NULL,NULL,'2026-12-27 10:03:16.832000','2026-12-27 10:03:16.940000','2026-12-27 10:03:17.149000');
INSERT INTO "jobs" VALUES(4,'ccb1616e76a0e600301ba8bc','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/ccb1616e76a0e600301ba8bc/relu.onnx','sha256:bb99cedf2edc15f58607037d982f393fe9c8d7ec97fd03f78c05f06b89fdc179',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'failed','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:17.292708Z","seconds":0.038959},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:17.331667Z","seconds":0.008005},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:17.339672Z","seconds":0.012379},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:17.352051Z","seconds":0.001671},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:17.353722Z","seconds":0.130511}]',NULL,'{"code":"verification_failed","message":"''y'' differs from the source''s by up to 1.69, in 3 of 8 elements. The cause is rule ''wrong'' in step 1 (rewrite). Seen with seed 0 at n=2. Mend the rule, or narrow it with `where`.","step":"rewrite","details":{"tensor":"y","absolute":1.692854404449463,"relative":0.8381763652981434,"sizes":{"n":2},"seed":0,"step_index":0,"origin":"rule ''wrong''"}}','2026-12-27 10:03:17.182000','2026-12-27 10:03:17.278000','2026-12-27 10:03:17.486000');
INSERT INTO "jobs" VALUES(5,'624b1dda5792e38d4d1fa5ef','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/624b1dda5792e38d4d1fa5ef/relu.onnx','sha256:a087f6c4b840a64de6d5eb033b49b4a1463d71ec2ac28bae5be4171522c9fd9d',NULL,'{"overwrite":false,"cache":false,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,'6ceca751fb188f8ea768fe5f','admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:17.646540Z","seconds":0.048897},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:17.695437Z","seconds":0.004892},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:17.700329Z","seconds":0.00611},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:17.706439Z","seconds":0.007086},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:17.713525Z","seconds":0.082925},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:17.796450Z","seconds":0.071824}]',NULL,NULL,'2026-12-27 10:03:17.544000','2026-12-27 10:03:17.633000','2026-12-27 10:03:17.868000');
INSERT INTO "jobs" VALUES(6,'13ff928bcf3a0f0bd87d46ab','@ROOT@/.onnxmill/store/uploads/ci/first/model.onnx',NULL,'@ROOT@/.onnxmill/store/results/ci/13ff928bcf3a0f0bd87d46ab/model.onnx','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'ci',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:18.110898Z","seconds":0.037372},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:18.148270Z","seconds":0.010225},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:18.158495Z","seconds":0.013239},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:18.171734Z","seconds":0.000089},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:18.171823Z","seconds":0.07724},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:18.249063Z","seconds":0.067368}]',NULL,NULL,'2026-12-27 10:03:17.951000','2026-12-27 10:03:18.096000','2026-12-27 10:03:18.317000');
INSERT INTO "jobs" VALUES(7,'fef0d0c62f4cdb47fbcdd593','@ROOT@/zoo/many/broken.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/broken.onnx','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}','ce3a3b551748dba0ae8f1563',NULL,'admin',NULL,'failed','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:18.829934Z","seconds":0.059615}]',NULL,'{"code":"invalid_model","message":"''broken.onnx'' is not an ONNX model: its bytes are not ONNX''s protobuf. Check that it is the right file, and export, copy or download it again.","step":null,"details":{}}','2026-12-27 10:03:18.613000','2026-12-27 10:03:18.809000','2026-12-27 10:03:18.890000');
INSERT INTO "jobs" VALUES(8,'5ffcd0e76740f7defedf8c84','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/relu.onnx','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a',NULL,'{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}','ce3a3b551748dba0ae8f1563',NULL,'admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:18.925138Z","seconds":0.019271},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:18.944409Z","seconds":0.116005}]',NULL,NULL,'2026-12-27 10:03:18.613000','2026-12-27 10:03:18.920000','2026-12-27 10:03:19.061000');
INSERT INTO "jobs" VALUES(9,'ce81b851f09135566f69f9c4','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/ce81b851f09135566f69f9c4/relu.onnx','sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','tidy@2','{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":900.0}',NULL,NULL,'admin',NULL,'succeeded','default',NULL,0,0,1,'host:10557',NULL,NULL,'[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:03:19.640739Z","seconds":0.058993},{"stage":"load","step":null,"started_at":"2026-12-27T10:03:19.699732Z","seconds":0.000722},{"stage":"transform","step":0,"started_at":"2026-12-27T10:03:19.700454Z","seconds":0.010836},{"stage":"save","step":null,"started_at":"2026-12-27T10:03:19.711290Z","seconds":0.012443},{"stage":"verify","step":null,"started_at":"2026-12-27T10:03:19.723733Z","seconds":0.09847},{"stage":"publish","step":null,"started_at":"2026-12-27T10:03:19.822203Z","seconds":0.067141}]',NULL,NULL,'2026-12-27 10:03:19.386000','2026-12-27 10:03:19.620000','2026-12-27 10:03:19.890000');
INSERT INTO "jobs" VALUES(10,'f06aa04a86e312b0a8b4363f','@ROOT@/zoo/many/relu.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/f06aa04a86e312b0a8b4363f/relu.onnx','sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','tidy@2','{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'cancelled','default',NULL,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-27 10:03:21.002000',NULL,'2026-12-27 10:03:21.039000');
INSERT INTO "jobs" VALUES(11,'6df89f0a71c05e2c4ce5ebf9','@ROOT@/zoo/dense/model.onnx',NULL,'@ROOT@/.onnxmill/store/results/admin/6df89f0a71c05e2c4ce5ebf9/model.onnx','sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','tidy@2','{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}',NULL,NULL,'admin',NULL,'queued','default',NULL,0,0,0,NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-27 10:03:21.072000',NULL,NULL);
CREATE TABLE pipeline_documents (
	digest TEXT NOT NULL, 
	document JSON NOT NULL, 
	CONSTRAINT pipeline_documents_pkey PRIMARY KEY (digest)
);
INSERT INTO "pipeline_documents" VALUES('sha256:8c7fd53fa91fbd6453e40b71c3ea2f86fb9cc8079185245da91c2be0053b5635','{"steps":[{"type":"infer_shapes","policy":"strict"},{"type":"rename_axes","missing":"ignore","axes":{"x*":{"0":"batch"}},"names":{"n":"rows"},"merge":true},{"type":"fix_axes","missing":"ignore","sizes":{"rows":2},"axes":{"x":{"-1":16}}},{"type":"free_axes","missing":"ignore","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","missing":"ignore","names":{"123":"größe"}},{"type":"extract","missing":"ignore","inputs":["t"],"outputs":["r"],"shapes":{"t":["batch",32,null]},"types":{"t":"float32"}},{"type":"convert_opset","opset":13,"ir_version":8},{"type":"convert_opset","opset":{"min":13,"max":17}},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","let":{"kind":"dtype(x)"},"where":"kind == \"float32\"","replace":"Max(x, 0)","opsets":{"min":13,"max":21},"shared":"skip","approximate":true}],"packs":["cleanup","layout","fuse"],"require_match":true},{"type":"simplify"},{"type":"require","static_shapes":true,"domains":["ai.onnx"],"allow_ops":["MatMul","Max"],"forbid_ops":["Erf"]}],"verify":{"level":"numeric","rtol":0.01,"atol":0.001,"axis_sizes":{"batch":[1,3]},"inputs":{"x":{"low":-1.0,"high":1.0},"mask":{"value":[[1,0]]}},"samples":["@ROOT@/zoo/samples.npz"]},"save":{"weights":"external","weights_name":"{stem}.data"}}');
INSERT INTO "pipeline_documents" VALUES('sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','{"steps":[{"type":"infer_shapes"}]}');
INSERT INTO "pipeline_documents" VALUES('sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','{"steps":[{"type":"simplify"}]}');
INSERT INTO "pipeline_documents" VALUES('sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb','{"steps":[{"type":"infer_shapes"},{"type":"rename_axes","names":{"n":"rows"}},{"type":"fix_axes","sizes":{"rows":2}},{"type":"free_axes","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","names":{"r":"größe"}},{"type":"extract","outputs":["größe"]},{"type":"convert_opset","opset":17},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","replace":"Max(x, 0)"}]},{"type":"simplify"},{"type":"require","forbid_ops":["Relu"]}]}');
INSERT INTO "pipeline_documents" VALUES('sha256:a087f6c4b840a64de6d5eb033b49b4a1463d71ec2ac28bae5be4171522c9fd9d','{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}');
INSERT INTO "pipeline_documents" VALUES('sha256:bb99cedf2edc15f58607037d982f393fe9c8d7ec97fd03f78c05f06b89fdc179','{"steps":[{"type":"rewrite","rules":[{"name":"wrong","match":"Relu(x)","replace":"Abs(x)"}]}]}');
CREATE TABLE planned_models (
	number INTEGER NOT NULL, 
	batch_id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	destination TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	CONSTRAINT planned_models_pkey PRIMARY KEY (number), 
	CONSTRAINT planned_models_batch_id_fkey FOREIGN KEY(batch_id) REFERENCES batches (id)
);
CREATE TABLE provenance (
	job_id TEXT NOT NULL, 
	source_uri TEXT NOT NULL, 
	source_digest TEXT NOT NULL, 
	source_files JSON NOT NULL, 
	samples JSON NOT NULL, 
	result_uri TEXT NOT NULL, 
	result_digest TEXT NOT NULL, 
	result_files JSON NOT NULL, 
	copied_files JSON NOT NULL, 
	pipeline_digest TEXT NOT NULL, 
	report JSON NOT NULL, 
	tools JSON NOT NULL, 
	cached BOOLEAN NOT NULL, 
	cached_from TEXT, 
	cache_key TEXT, 
	same_bytes BOOLEAN, 
	statement JSON NOT NULL, 
	worker TEXT NOT NULL, 
	submitted_by TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME NOT NULL, 
	CONSTRAINT provenance_pkey PRIMARY KEY (job_id), 
	CONSTRAINT provenance_job_id_fkey FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT provenance_pipeline_digest_fkey FOREIGN KEY(pipeline_digest) REFERENCES pipeline_documents (digest)
);
INSERT INTO "provenance" VALUES('1eef0a5004c96d45e9f659da','@ROOT@/zoo/dense/model.onnx','sha256:c53f24de058a0b8aa43e259d5ba6837203e96275c0a5de9693aeb4bfe37acd81','[{"name":"model.onnx","sha256":"60e9a0c24ac719cae9bb8cff946d3f008a32da8a02c0439eb0830de480a542a4","size":204,"uri":"@ROOT@/zoo/dense/model.onnx","etag":"20c080-cc-18f514227efd37d8","version":null},{"name":"w.bin","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280,"uri":"@ROOT@/zoo/dense/w.bin","etag":"20c07f-500-18f514227efb3830","version":null}]','[]','@ROOT@/out/dense/model.onnx','sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f','[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280}]','[{"name":"config.json","sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f","size":14}]','sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb','{"steps":[{"type":"infer_shapes","changed":true,"seconds":0.00775575900001968,"warnings":[],"values":4,"resolved":4,"share_resolved":1.0,"replaced":[],"lost_at":[]},{"type":"rename_axes","changed":true,"seconds":0.0006766210000250794,"warnings":[],"renamed":{"n":"rows"}},{"type":"fix_axes","changed":true,"seconds":0.0007318929999655666,"warnings":[],"fixed":{"x":{"0":2}}},{"type":"free_axes","changed":true,"seconds":0.004919229999927666,"warnings":[],"freed":{"x":{"0":2}},"repaired":[]},{"type":"rename_tensors","changed":true,"seconds":0.0002488879999873461,"warnings":[],"renamed":{"r":"größe"}},{"type":"extract","changed":true,"seconds":0.0013159370000721538,"warnings":[],"inputs":["x"],"outputs":["größe"],"nodes_kept":3},{"type":"convert_opset","changed":true,"seconds":0.0008769779999511229,"warnings":[],"source_opset":18,"opset":17,"source_ir_version":8,"ir_version":8,"operators":{"Identity":{"relabelled":1,"adapted":0,"rebuilt":0},"MatMul":{"relabelled":1,"adapted":0,"rebuilt":0},"Relu":{"relabelled":1,"adapted":0,"rebuilt":0}},"inlined_functions":[]},{"type":"rewrite","changed":true,"seconds":0.0028023879999636847,"warnings":[],"rules":[{"name":"relu","pack":null,"matches":1,"matched":["Relu node that makes ''größe''"],"misses":[],"skipped":null}]},{"type":"simplify","changed":true,"seconds":0.0029143030000113868,"warnings":[],"nodes_before":3,"nodes_after":2,"folded":0,"resolved_shapes":0,"inlined_branches":0,"merged_nodes":0,"merged_weights":0,"lifted_constants":0,"removed_dead":0,"rules":{"drop-identity":1}},{"type":"require","changed":false,"seconds":0.007348515999979099,"warnings":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"rows":2},"seed":0,"sample":null},{"sizes":{"rows":2},"seed":1,"sample":null},{"sizes":{"rows":2},"seed":2,"sample":null},{"sizes":{},"seed":0,"sample":null},{"sizes":{},"seed":1,"sample":null},{"sizes":{"batch":6},"seed":0,"sample":null},{"sizes":{"batch":2},"seed":0,"sample":null},{"sizes":{"batch":3},"seed":1,"sample":null},{"sizes":{"batch":1},"seed":2,"sample":null}],"regions":1,"differences":[],"warnings":[],"seconds":0.1150942759999225},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",80]}],"operators":{"MatMul":1,"Identity":1,"Relu":1,"Neg":1},"nodes":4,"bytes":1484},"after":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'c50294e9789d2bb4edca48507a36dcc4f1a50b27c2faa0921407726952727bb1',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/out/dense/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"}},{"name":"config.json","uri":"@ROOT@/out/dense/config.json","digest":{"sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/dense/model.onnx","destination":"@ROOT@/out/dense/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"},{"type":"rename_axes","names":{"n":"rows"}},{"type":"fix_axes","sizes":{"rows":2}},{"type":"free_axes","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","names":{"r":"größe"}},{"type":"extract","outputs":["größe"]},{"type":"convert_opset","opset":17},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","replace":"Max(x, 0)"}]},{"type":"simplify"},{"type":"require","forbid_ops":["Relu"]}]},"copy":["*.json"]},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/zoo/dense/model.onnx","digest":{"sha256":"60e9a0c24ac719cae9bb8cff946d3f008a32da8a02c0439eb0830de480a542a4"},"annotations":{"onnxmill_etag":"20c080-cc-18f514227efd37d8","onnxmill_modelDigest":"sha256:c53f24de058a0b8aa43e259d5ba6837203e96275c0a5de9693aeb4bfe37acd81"}},{"name":"w.bin","uri":"@ROOT@/zoo/dense/w.bin","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"},"annotations":{"onnxmill_etag":"20c07f-500-18f514227efb3830"}},{"name":"config.json","uri":"@ROOT@/zoo/dense/config.json","digest":{"sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"1eef0a5004c96d45e9f659da","startedOn":"2026-12-27T10:03:13.099769Z","finishedOn":"2026-12-27T10:03:16.069515Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:13.070000','2026-12-27 10:03:16.149000');
INSERT INTO "provenance" VALUES('7b94f1cd91b2ff16dcbe7568','@ROOT@/out/dense/model.onnx','sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f','[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369,"uri":"@ROOT@/out/dense/model.onnx","etag":"20c1a4-171-18f51429d5f5a762","version":null},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280,"uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","etag":"20c1a3-500-18f51429d3dd20fc","version":null}]','[]','@ROOT@/.onnxmill/store/results/admin/7b94f1cd91b2ff16dcbe7568/model.onnx','sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f','[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280}]','[]','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.003614209000033952,"warnings":[],"values":2,"resolved":2,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"batch":2},"seed":0,"sample":null},{"sizes":{"batch":3},"seed":1,"sample":null},{"sizes":{"batch":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.10364838500004225},"before":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649},"after":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'ff49560f310dd8784ce9821d9409e6cb92174408d2a8d93543c44b9271311dc7',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/.onnxmill/store/results/admin/7b94f1cd91b2ff16dcbe7568/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/.onnxmill/store/results/admin/7b94f1cd91b2ff16dcbe7568/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/out/dense/model.onnx","destination":"@ROOT@/.onnxmill/store/results/admin/7b94f1cd91b2ff16dcbe7568/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]},"pipelineName":"tidy@1"},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/out/dense/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_etag":"20c1a4-171-18f51429d5f5a762","onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"},"annotations":{"onnxmill_etag":"20c1a3-500-18f51429d3dd20fc"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"7b94f1cd91b2ff16dcbe7568","startedOn":"2026-12-27T10:03:16.387676Z","finishedOn":"2026-12-27T10:03:16.672872Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:16.360000','2026-12-27 10:03:16.763000');
INSERT INTO "provenance" VALUES('6ceca751fb188f8ea768fe5f','@ROOT@/zoo/many/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"20c07c-47-18f514227f3f0d6c","version":null}]','[{"name":"0/samples.npz","sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152","size":304,"uri":"@ROOT@/zoo/samples.npz","etag":"20c09d-130-18f514227f491d08","version":null}]','@ROOT@/.onnxmill/store/results/admin/6ceca751fb188f8ea768fe5f/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]','[]','sha256:a087f6c4b840a64de6d5eb033b49b4a1463d71ec2ac28bae5be4171522c9fd9d','{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.00816155899997284,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":3},"seed":0,"sample":"samples.npz"},{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.05518177199996899},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'46bc984c5c1e1d5e566c14214cfd1ba19aabcd2a7ea7ffbe74598d45cafb1aab',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/.onnxmill/store/results/admin/6ceca751fb188f8ea768fe5f/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/.onnxmill/store/results/admin/6ceca751fb188f8ea768fe5f/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}},"internalParameters":{},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"20c07c-47-18f514227f3f0d6c","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}},{"name":"0/samples.npz","uri":"@ROOT@/zoo/samples.npz","digest":{"sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152"},"annotations":{"onnxmill_etag":"20c09d-130-18f514227f491d08"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"6ceca751fb188f8ea768fe5f","startedOn":"2026-12-27T10:03:16.949445Z","finishedOn":"2026-12-27T10:03:17.112740Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:16.940000','2026-12-27 10:03:17.149000');
INSERT INTO "provenance" VALUES('624b1dda5792e38d4d1fa5ef','@ROOT@/zoo/many/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"20c07c-47-18f514227f3f0d6c","version":null}]','[{"name":"0/samples.npz","sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152","size":304,"uri":"@ROOT@/zoo/samples.npz","etag":"20c09d-130-18f514227f491d08","version":null}]','@ROOT@/.onnxmill/store/results/admin/624b1dda5792e38d4d1fa5ef/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]','[]','sha256:a087f6c4b840a64de6d5eb033b49b4a1463d71ec2ac28bae5be4171522c9fd9d','{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.0024355950000654047,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":3},"seed":0,"sample":"samples.npz"},{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.060474266000028365},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'46bc984c5c1e1d5e566c14214cfd1ba19aabcd2a7ea7ffbe74598d45cafb1aab',1,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/.onnxmill/store/results/admin/624b1dda5792e38d4d1fa5ef/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/.onnxmill/store/results/admin/624b1dda5792e38d4d1fa5ef/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}},"internalParameters":{"replayOf":"6ceca751fb188f8ea768fe5f"},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"20c07c-47-18f514227f3f0d6c","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}},{"name":"0/samples.npz","uri":"@ROOT@/zoo/samples.npz","digest":{"sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152"},"annotations":{"onnxmill_etag":"20c09d-130-18f514227f491d08"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"624b1dda5792e38d4d1fa5ef","startedOn":"2026-12-27T10:03:17.646540Z","finishedOn":"2026-12-27T10:03:17.796652Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:17.633000','2026-12-27 10:03:17.868000');
INSERT INTO "provenance" VALUES('13ff928bcf3a0f0bd87d46ab','@ROOT@/.onnxmill/store/uploads/ci/first/model.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"model.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/.onnxmill/store/uploads/ci/first/model.onnx","etag":"20c10e-47-18f5142a41c655af","version":null}]','[]','@ROOT@/.onnxmill/store/results/ci/13ff928bcf3a0f0bd87d46ab/model.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"model.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]','[]','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.0075405009999940376,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.052251134000016464},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'4f70a939324e6e005e5de1c6e5bb716bba451ae261b86b589e2533a0e48f1b18',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/.onnxmill/store/results/ci/13ff928bcf3a0f0bd87d46ab/model.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/.onnxmill/store/uploads/ci/first/model.onnx","destination":"@ROOT@/.onnxmill/store/results/ci/13ff928bcf3a0f0bd87d46ab/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]}},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/.onnxmill/store/uploads/ci/first/model.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"20c10e-47-18f5142a41c655af","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"13ff928bcf3a0f0bd87d46ab","startedOn":"2026-12-27T10:03:18.110898Z","finishedOn":"2026-12-27T10:03:18.249248Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','ci','2026-12-27 10:03:18.096000','2026-12-27 10:03:18.317000');
INSERT INTO "provenance" VALUES('5ffcd0e76740f7defedf8c84','@ROOT@/zoo/many/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"20c07c-47-18f514227f3f0d6c","version":null}]','[]','@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]','[]','sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.0075405009999940376,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.052251134000016464},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',1,'13ff928bcf3a0f0bd87d46ab','4f70a939324e6e005e5de1c6e5bb716bba451ae261b86b589e2533a0e48f1b18',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/.onnxmill/store/results/admin/ce3a3b551748dba0ae8f1563/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]}},"internalParameters":{"cachedFrom":"13ff928bcf3a0f0bd87d46ab"},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"20c07c-47-18f514227f3f0d6c","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"5ffcd0e76740f7defedf8c84","startedOn":"2026-12-27T10:03:18.925138Z","finishedOn":"2026-12-27T10:03:18.944582Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:18.920000','2026-12-27 10:03:19.061000');
INSERT INTO "provenance" VALUES('ce81b851f09135566f69f9c4','@ROOT@/zoo/many/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"20c07c-47-18f514227f3f0d6c","version":null}]','[]','@ROOT@/.onnxmill/store/results/admin/ce81b851f09135566f69f9c4/relu.onnx','sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70','[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]','[]','sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','{"steps":[{"type":"simplify","changed":false,"seconds":0.01031007899996439,"warnings":[],"nodes_before":1,"nodes_after":1,"folded":0,"resolved_shapes":0,"inlined_branches":0,"merged_nodes":0,"merged_weights":0,"lifted_constants":0,"removed_dead":0,"rules":{}}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.07682090900004823},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}','{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}',0,NULL,'bd19a12c2d41beecb750acc5332e0d1a9382e7d2c7788e915de456306011ac61',NULL,'{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/.onnxmill/store/results/admin/ce81b851f09135566f69f9c4/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/.onnxmill/store/results/admin/ce81b851f09135566f69f9c4/relu.onnx","pipeline":{"steps":[{"type":"simplify"}]},"pipelineName":"tidy@2"},"internalParameters":{},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"20c07c-47-18f514227f3f0d6c","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"ce81b851f09135566f69f9c4","startedOn":"2026-12-27T10:03:19.640739Z","finishedOn":"2026-12-27T10:03:19.822394Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}','host:10557','admin','2026-12-27 10:03:19.620000','2026-12-27 10:03:19.890000');
CREATE TABLE saved_pipelines (
	number INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	saved_by TEXT NOT NULL, 
	saved_at DATETIME NOT NULL, 
	CONSTRAINT saved_pipelines_pkey PRIMARY KEY (number), 
	CONSTRAINT saved_pipelines_digest_fkey FOREIGN KEY(digest) REFERENCES pipeline_documents (digest), 
	CONSTRAINT saved_pipelines_name_version_key UNIQUE (name, version)
);
INSERT INTO "saved_pipelines" VALUES(1,'every-option',1,'sha256:8c7fd53fa91fbd6453e40b71c3ea2f86fb9cc8079185245da91c2be0053b5635','admin','2026-12-27 10:03:12.461000');
INSERT INTO "saved_pipelines" VALUES(2,'tidy',1,'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a','admin','2026-12-27 10:03:12.489000');
INSERT INTO "saved_pipelines" VALUES(3,'tidy',2,'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf','admin','2026-12-27 10:03:12.506000');
CREATE TABLE triggers (
	number INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	request JSON NOT NULL, 
	submitted_by TEXT NOT NULL, 
	submitter_prefixes JSON, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT triggers_pkey PRIMARY KEY (number), 
	CONSTRAINT triggers_name_key UNIQUE (name)
);
INSERT INTO "triggers" VALUES(1,'ci','a-secret-for-tests','{"provider":"generic","pipeline":"tidy","source":"@ROOT@/zoo/many"}','admin',NULL,'2026-12-27 10:03:19.301000');
CREATE TABLE unfinished_writes (
	id TEXT NOT NULL, 
	uri TEXT NOT NULL, 
	writer TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	CONSTRAINT unfinished_writes_pkey PRIMARY KEY (id)
);
CREATE INDEX callbacks_subject_id_index ON callbacks (subject_id);
CREATE INDEX callbacks_to_send ON callbacks (due_at) WHERE state = 'pending';
CREATE INDEX batches_to_plan ON batches (not_before) WHERE stage IN ('listing', 'queuing');
CREATE INDEX batches_unfinished ON batches (submitted_by) WHERE finished_at IS NULL;
CREATE INDEX deliveries_by_trigger ON deliveries (trigger_name, number);
CREATE INDEX jobs_by_batch ON jobs (batch_id, number);
CREATE INDEX jobs_by_batch_and_state ON jobs (batch_id, state, number);
CREATE INDEX jobs_by_destination ON jobs (destination);
CREATE INDEX jobs_by_source ON jobs (source, number);
CREATE INDEX jobs_by_state ON jobs (state, number);
CREATE UNIQUE INDEX jobs_publishing ON jobs (destination) WHERE intent IS NOT NULL;
CREATE INDEX jobs_to_claim ON jobs (queue, batch_id, number) WHERE state = 'queued';
CREATE INDEX planned_models_in_order ON planned_models (batch_id, number);
CREATE INDEX provenance_by_cache_key ON provenance (cache_key, finished_at);
CREATE INDEX provenance_by_source ON provenance (source_uri, finished_at);
CREATE INDEX provenance_result_digest_index ON provenance (result_digest);
CREATE INDEX provenance_source_digest_index ON provenance (source_digest);
COMMIT;
