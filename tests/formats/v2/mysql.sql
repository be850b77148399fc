/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
DROP TABLE IF EXISTS `mailq_batch_counts`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_batch_counts` (
  `batch` varchar(64) NOT NULL,
  `entry` varchar(64) NOT NULL,
  `from_state` varchar(64) NOT NULL,
  `to_state` varchar(64) NOT NULL,
  `jobs` bigint(20) NOT NULL,
  PRIMARY KEY (`batch`,`entry`,`from_state`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_batch_counts` WRITE;
/*!40000 ALTER TABLE `mailq_batch_counts` DISABLE KEYS */;
INSERT INTO `mailq_batch_counts` VALUES ('import','3fd798e5b44353d7','waiting','waiting',2);
INSERT INTO `mailq_batch_counts` VALUES ('import','496adce1dbebcc5d','','waiting',2);
INSERT INTO `mailq_batch_counts` VALUES ('letters','2a05f1f5b16225bb','','waiting',1);
INSERT INTO `mailq_batch_counts` VALUES ('letters','bb2e760a2d984cc3','waiting','waiting',1);
/*!40000 ALTER TABLE `mailq_batch_counts` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_blob_uses`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_blob_uses` (
  `hash` varchar(64) NOT NULL,
  `job_id` varchar(64) NOT NULL,
  PRIMARY KEY (`hash`,`job_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_blob_uses` WRITE;
/*!40000 ALTER TABLE `mailq_blob_uses` DISABLE KEYS */;
INSERT INTO `mailq_blob_uses` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','6643d68df6d770434b0520e2929fec39');
INSERT INTO `mailq_blob_uses` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','6643d68dfba71045f79f48c52c24d4e9');
/*!40000 ALTER TABLE `mailq_blob_uses` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_blobs`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_blobs` (
  `hash` varchar(64) NOT NULL,
  `copy` varchar(64) NOT NULL,
  `part` int(11) NOT NULL,
  `data` longblob NOT NULL,
  PRIMARY KEY (`hash`,`copy`,`part`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_blobs` WRITE;
/*!40000 ALTER TABLE `mailq_blobs` DISABLE KEYS */;
INSERT INTO `mailq_blobs` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','f066f33568e78b86',0,0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF);
/*!40000 ALTER TABLE `mailq_blobs` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_failed_jobs`;
/*!50001 DROP VIEW IF EXISTS `mailq_failed_jobs`*/;
SET @saved_cs_client     = @@character_set_client;
SET character_set_client = utf8mb4;
/*!50001 CREATE VIEW `mailq_failed_jobs` AS SELECT
 NULL AS `id`,
 NULL AS `name`,
 NULL AS `queue`,
 NULL AS `label`,
 NULL AS `attempts`,
 NULL AS `error`,
 NULL AS `result`,
 NULL AS `payload`,
 NULL AS `created_at`,
 NULL AS `failed_at` */;
SET character_set_client = @saved_cs_client;
DROP TABLE IF EXISTS `mailq_job_extras`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_job_extras` (
  `job_id` varchar(64) NOT NULL,
  `headers` longtext DEFAULT NULL,
  `keep_until` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`job_id`),
  KEY `mailq_job_extras_keep` (`keep_until`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_job_extras` WRITE;
/*!40000 ALTER TABLE `mailq_job_extras` DISABLE KEYS */;
INSERT INTO `mailq_job_extras` VALUES ('6643d68df6d770434b0520e2929fec39','{\"mailq.metadata\":{\"order\":7,\"note\":\"Grüße\"}}',4952664775651);
INSERT INTO `mailq_job_extras` VALUES ('6643d68dfe31c0461a55c825f4f176d5',NULL,4952664775661);
INSERT INTO `mailq_job_extras` VALUES ('6643d68e3d2ee04f421d5f9c4f58b25f','{\"mailq.metadata\":{\"order\":7,\"note\":\"Grüße\"}}',NULL);
INSERT INTO `mailq_job_extras` VALUES ('6643d68e41082053df07c391f4e930d3','{\"request\":\"r-42\"}',NULL);
/*!40000 ALTER TABLE `mailq_job_extras` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_jobs`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_jobs` (
  `id` varchar(64) NOT NULL,
  `name` longtext NOT NULL,
  `queue` varchar(64) NOT NULL,
  `lane` longtext NOT NULL,
  `priority` int(11) NOT NULL,
  `max_attempts` int(11) DEFAULT NULL,
  `job_key` varchar(600) DEFAULT NULL,
  `label` longtext NOT NULL,
  `tags` longtext NOT NULL,
  `blobs` longtext NOT NULL,
  `created_at` bigint(20) NOT NULL,
  `expires_at` bigint(20) DEFAULT NULL,
  `state` varchar(64) NOT NULL,
  `due_at` bigint(20) NOT NULL,
  `lease_until` bigint(20) NOT NULL,
  `attempts` int(11) NOT NULL,
  `lost_leases` int(11) NOT NULL,
  `revived` int(11) NOT NULL,
  `ended_at` bigint(20) DEFAULT NULL,
  `error` longtext DEFAULT NULL,
  `result` longtext DEFAULT NULL,
  `history` longtext DEFAULT NULL,
  `token` varchar(64) NOT NULL,
  `claim_group` varchar(600) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `mailq_jobs_key` (`job_key`),
  KEY `mailq_jobs_waiting` (`state`,`claim_group`,`due_at`,`id`),
  KEY `mailq_jobs_queue` (`state`,`queue`,`id`),
  KEY `mailq_jobs_ended` (`ended_at`,`state`,`queue`),
  KEY `mailq_jobs_state` (`state`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_jobs` WRITE;
/*!40000 ALTER TABLE `mailq_jobs` DISABLE KEYS */;
INSERT INTO `mailq_jobs` VALUES ('6643d68df6d770434b0520e2929fec39','SendMailJob','default','mail',0,NULL,'kept','kept','to:kept@example.org\nsubject:kept','10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08',1799064775519,NULL,'done',1799064775519,0,1,0,0,1799064775651,NULL,'{\"message_id\":\"<6643d68df6d770434b0520e2929fec39@sender.test>\",\"recipients\":{\"kept@example.org\":{\"status\":\"bounced\",\"reply\":\"552 5.2.2 full\"}},\"unsubscribable\":false,\"events\":[{\"to\":\"kept@example.org\",\"kind\":\"accepted\",\"at\":1799064775651,\"detail\":\"250 2.0.0 queued as 3-0\"},{\"to\":\"kept@example.org\",\"kind\":\"bounced\",\"at\":1799064775830,\"detail\":\"552 5.2.2 full\",\"id\":\"a75ffa45b0954f27b91dcbfa\"}]}',NULL,'7a183217b5e7804a','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68df9198044bde45939ddd687d8','SendMailJob','default','mail',0,NULL,'secret','secret','to:secret@example.org\nsubject:secret','',1799064775528,NULL,'done',1799064775528,0,1,0,0,1799064775640,NULL,'{\"message_id\":\"<6643d68df9198044bde45939ddd687d8@sender.test>\",\"recipients\":{\"secret@example.org\":{\"status\":\"accepted\",\"reply\":\"250 2.0.0 queued as 2-0\"}},\"unsubscribable\":false}',NULL,'2bc7696acbf4f557','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68dfba71045f79f48c52c24d4e9','SendMailJob','default','mail',0,NULL,'failed','refused','to:refused@example.org\nto:accepted@example.org\nsubject:refused','10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08',1799064775539,NULL,'failed',1799064775539,0,1,0,0,1799064775652,'refused@example.org: 550 5.7.1 not today','{\"message_id\":\"<6643d68dfba71045f79f48c52c24d4e9@sender.test>\",\"recipients\":{\"refused@example.org\":{\"status\":\"refused\",\"reply\":\"550 5.7.1 not today\"},\"accepted@example.org\":{\"status\":\"accepted\",\"reply\":\"250 2.0.0 queued as 5-0\"}},\"tried_at\":1799064775652,\"codes\":[\"550 5.7.1\"],\"unsubscribable\":false,\"events\":[{\"to\":\"accepted@example.org\",\"kind\":\"accepted\",\"at\":1799064775652,\"detail\":\"250 2.0.0 queued as 5-0\"},{\"to\":\"refused@example.org\",\"kind\":\"refused\",\"at\":1799064775652,\"detail\":\"550 5.7.1 not today\"}]}','[{\"number\":1,\"at\":1799064775652,\"error\":\"refused@example.org: 550 5.7.1 not today\",\"note\":\"550 5.7.1 not today\"}]','60f4dea5e27cc9b2','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68dfe31c0461a55c825f4f176d5','SendMailJob','default','mail',0,NULL,'first-news','left','to:left@example.org\nsubject:left\nlist:news','',1799064775549,NULL,'done',1799064775549,0,1,0,0,1799064775661,NULL,'{\"message_id\":\"<6643d68dfe31c0461a55c825f4f176d5@sender.test>\",\"recipients\":{\"left@example.org\":{\"status\":\"accepted\",\"reply\":\"250 2.0.0 queued as 2-1\"}},\"unsubscribable\":true}',NULL,'13e712639af4f7ad','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e243480470229250b821c2743','SendMailJob','default','mail',0,NULL,'running','abandoned','to:abandoned@example.org\nsubject:abandoned','',1799064775705,NULL,'running',1799064775705,1577836800000,0,0,0,NULL,NULL,NULL,NULL,'d70108ee5f1ba3bc','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e28a8004a7711c81cf32691cb','kept_import','default','',0,NULL,'batch:import:2e3cd1b7e90ddecdbfafaa59a7c35a3d','','batch:import\nmember:2e3cd1b7e90ddecdbfafaa59a7c35a3d:','',1799064775723,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	import	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e28a8e04b1f69ddcad847a914','kept_import','default','',0,NULL,'batch:import:f5b405bff1dd3780d54d72bd2b5f3491','','batch:import\nmember:f5b405bff1dd3780d54d72bd2b5f3491:','',1799064775723,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	import	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3344004d77d8133fc64f6c69','SendMailJob','default','mail',-1,NULL,'batch:letters:497a0cfec24903e93aedd17240ab519b','member','to:member@example.org\nsubject:member\nbatch:letters\nmember:497a0cfec24903e93aedd17240ab519b:92c66cbc675ef108a79d','',1799064775766,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	mailletters	1000001');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3bc3004e1a92ae0132f91eb0','SendMailJob','default','mail',0,NULL,'left','left','to:left@example.org\nsubject:left\nlist:news','',1799064775801,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3d2ee04f421d5f9c4f58b25f','SendMailJob','default','mail',0,NULL,'reader','reader','to:reader@example.org\nsubject:reader\nlist:news','',1799064775807,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3e1b4050478a8f67be66fdd0','kept_call','default','',0,NULL,'limited','','','',1799064775811,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default		1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3e82c051a62ea8fba6858df2','kept_sync','default','#limit-2e89834eaf23-e3b0c44298fc1c14',0,NULL,'started','','key-until:started','',1799064775813,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	#limit-2e89834eaf23-e3b0c44298fc1c14	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e3fbd7052a2678235c84f26f4','kept_sync','default','#limit-2e89834eaf23-e3b0c44298fc1c14',0,NULL,'ended','','key-until:ended','',1799064775818,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default	#limit-2e89834eaf23-e3b0c44298fc1c14	1000000');
INSERT INTO `mailq_jobs` VALUES ('6643d68e41082053df07c391f4e930d3','kept_export','default','',0,NULL,'function','','','',1799064775823,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'3a12338139a8b3f1','default		1000000');
/*!40000 ALTER TABLE `mailq_jobs` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_payloads`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_payloads` (
  `job_id` varchar(64) NOT NULL,
  `payload` longtext NOT NULL,
  PRIMARY KEY (`job_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_payloads` WRITE;
/*!40000 ALTER TABLE `mailq_payloads` DISABLE KEYS */;
INSERT INTO `mailq_payloads` VALUES ('6643d68df6d770434b0520e2929fec39','{\"version\":1,\"message_id\":\"<6643d68df6d770434b0520e2929fec39@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"kept@example.org\"}],\"subject\":\"kept\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"attachments\":[{\"name\":\"Prüfbericht.bin\",\"content_type\":\"application/octet-stream\",\"hash\":\"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\",\"size\":2048}],\"metadata\":{\"order\":7,\"note\":\"Grüße\"}}');
INSERT INTO `mailq_payloads` VALUES ('6643d68dfba71045f79f48c52c24d4e9','{\"version\":1,\"message_id\":\"<6643d68dfba71045f79f48c52c24d4e9@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"refused@example.org\"},{\"email\":\"accepted@example.org\"}],\"subject\":\"refused\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"attachments\":[{\"name\":\"Prüfbericht.bin\",\"content_type\":\"application/octet-stream\",\"hash\":\"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\",\"size\":2048}]}');
INSERT INTO `mailq_payloads` VALUES ('6643d68dfe31c0461a55c825f4f176d5','{\"version\":1,\"message_id\":\"<6643d68dfe31c0461a55c825f4f176d5@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"left@example.org\"}],\"subject\":\"left\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"mailing_list\":\"news\"}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e243480470229250b821c2743','{\"version\":1,\"message_id\":\"<6643d68e243480470229250b821c2743@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"abandoned@example.org\"}],\"subject\":\"abandoned\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e28a8004a7711c81cf32691cb','{\"row\":2}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e28a8e04b1f69ddcad847a914','{\"row\":3}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3344004d77d8133fc64f6c69','{\"version\":1,\"message_id\":\"<6643d68e3344004d77d8133fc64f6c69@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"member@example.org\"}],\"subject\":\"member\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3bc3004e1a92ae0132f91eb0','{\"version\":1,\"message_id\":\"<6643d68e3bc3004e1a92ae0132f91eb0@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"left@example.org\"}],\"subject\":\"left\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"mailing_list\":\"news\"}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3d2ee04f421d5f9c4f58b25f','{\"version\":1,\"message_id\":\"<6643d68e3d2ee04f421d5f9c4f58b25f@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"reader@example.org\"}],\"subject\":\"reader\",\"headers\":[[\"X-Order\",\"7\"]],\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"tags\":[\"january\"],\"metadata\":{\"order\":7,\"note\":\"Grüße\"},\"mailing_list\":\"news\"}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3e1b4050478a8f67be66fdd0','{\"customer\":7}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3e82c051a62ea8fba6858df2','{\"until\":\"started\"}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e3fbd7052a2678235c84f26f4','{\"until\":\"ended\"}');
INSERT INTO `mailq_payloads` VALUES ('6643d68e41082053df07c391f4e930d3','{\"customer\":7,\"since\":\"2020-01-02\"}');
/*!40000 ALTER TABLE `mailq_payloads` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_schema`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_schema` (
  `version` int(11) NOT NULL,
  `synced_at` bigint(20) NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_schema` WRITE;
/*!40000 ALTER TABLE `mailq_schema` DISABLE KEYS */;
INSERT INTO `mailq_schema` VALUES (2,0);
/*!40000 ALTER TABLE `mailq_schema` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_tags`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_tags` (
  `tag` varchar(600) NOT NULL,
  `job_id` varchar(64) NOT NULL,
  PRIMARY KEY (`tag`,`job_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_tags` WRITE;
/*!40000 ALTER TABLE `mailq_tags` DISABLE KEYS */;
INSERT INTO `mailq_tags` VALUES ('batch:import','6643d68e28a8004a7711c81cf32691cb');
INSERT INTO `mailq_tags` VALUES ('batch:import','6643d68e28a8e04b1f69ddcad847a914');
INSERT INTO `mailq_tags` VALUES ('batch:letters','6643d68e3344004d77d8133fc64f6c69');
INSERT INTO `mailq_tags` VALUES ('key-until:ended','6643d68e3fbd7052a2678235c84f26f4');
INSERT INTO `mailq_tags` VALUES ('key-until:started','6643d68e3e82c051a62ea8fba6858df2');
INSERT INTO `mailq_tags` VALUES ('list:news','6643d68dfe31c0461a55c825f4f176d5');
INSERT INTO `mailq_tags` VALUES ('list:news','6643d68e3bc3004e1a92ae0132f91eb0');
INSERT INTO `mailq_tags` VALUES ('list:news','6643d68e3d2ee04f421d5f9c4f58b25f');
INSERT INTO `mailq_tags` VALUES ('member:2e3cd1b7e90ddecdbfafaa59a7c35a3d:','6643d68e28a8004a7711c81cf32691cb');
INSERT INTO `mailq_tags` VALUES ('member:497a0cfec24903e93aedd17240ab519b:92c66cbc675ef108a79d','6643d68e3344004d77d8133fc64f6c69');
INSERT INTO `mailq_tags` VALUES ('member:f5b405bff1dd3780d54d72bd2b5f3491:','6643d68e28a8e04b1f69ddcad847a914');
INSERT INTO `mailq_tags` VALUES ('subject:abandoned','6643d68e243480470229250b821c2743');
INSERT INTO `mailq_tags` VALUES ('subject:kept','6643d68df6d770434b0520e2929fec39');
INSERT INTO `mailq_tags` VALUES ('subject:left','6643d68dfe31c0461a55c825f4f176d5');
INSERT INTO `mailq_tags` VALUES ('subject:left','6643d68e3bc3004e1a92ae0132f91eb0');
INSERT INTO `mailq_tags` VALUES ('subject:member','6643d68e3344004d77d8133fc64f6c69');
INSERT INTO `mailq_tags` VALUES ('subject:reader','6643d68e3d2ee04f421d5f9c4f58b25f');
INSERT INTO `mailq_tags` VALUES ('subject:refused','6643d68dfba71045f79f48c52c24d4e9');
INSERT INTO `mailq_tags` VALUES ('subject:secret','6643d68df9198044bde45939ddd687d8');
INSERT INTO `mailq_tags` VALUES ('to:abandoned@example.org','6643d68e243480470229250b821c2743');
INSERT INTO `mailq_tags` VALUES ('to:accepted@example.org','6643d68dfba71045f79f48c52c24d4e9');
INSERT INTO `mailq_tags` VALUES ('to:kept@example.org','6643d68df6d770434b0520e2929fec39');
INSERT INTO `mailq_tags` VALUES ('to:left@example.org','6643d68dfe31c0461a55c825f4f176d5');
INSERT INTO `mailq_tags` VALUES ('to:left@example.org','6643d68e3bc3004e1a92ae0132f91eb0');
INSERT INTO `mailq_tags` VALUES ('to:member@example.org','6643d68e3344004d77d8133fc64f6c69');
INSERT INTO `mailq_tags` VALUES ('to:reader@example.org','6643d68e3d2ee04f421d5f9c4f58b25f');
INSERT INTO `mailq_tags` VALUES ('to:refused@example.org','6643d68dfba71045f79f48c52c24d4e9');
INSERT INTO `mailq_tags` VALUES ('to:secret@example.org','6643d68df9198044bde45939ddd687d8');
/*!40000 ALTER TABLE `mailq_tags` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_values`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_values` (
  `name` varchar(600) NOT NULL,
  `value` longtext NOT NULL,
  `expires_at` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`name`),
  KEY `mailq_values_expiry` (`expires_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_values` WRITE;
/*!40000 ALTER TABLE `mailq_values` DISABLE KEYS */;
INSERT INTO `mailq_values` VALUES ('batch-callback:import','{\"job\":{\"id\":\"6643d68e28a030487e51449e0460bef5\",\"name\":\"kept_callback\",\"queue\":\"default\",\"lane\":\"\",\"priority\":0,\"max_attempts\":null,\"key\":null,\"label\":\"\",\"tags\":[],\"blobs\":[],\"created\":1799064775723,\"expires\":null,\"headers\":null,\"state\":\"waiting\",\"due\":1799064775723,\"lease\":0,\"attempts\":0,\"lost\":0,\"revived\":0,\"ended\":null,\"error\":null,\"result\":null,\"history\":null,\"keep_until\":null,\"token\":\"\",\"payload\":\"eyJ0ZXh0IjoiR3LDvMOfZSJ9\"},\"ready\":true}',NULL);
INSERT INTO `mailq_values` VALUES ('batch-members:import:6643d68deddeb042d8a5bf9d38790ca7','[[\"6643d68cc637503fb67d6647f8405727\",\"e54efd743d89cbcf50752657d35e6909\",[],\"done\"]]',NULL);
INSERT INTO `mailq_values` VALUES ('batch-members:letters:6643d68deda020419ab66b4e8aa13c48','[[\"6643d68ccb90a040acb0fa81ed42086a\",\"62e72caf8d08317de21cc54ab911b2e5\",[\"2dba860e3bbe2413fcac\"],\"done\"]]',NULL);
INSERT INTO `mailq_values` VALUES ('batch:import','{\"name\":\"import\",\"created\":1799064774278,\"pruned\":{\"done\":1},\"due\":1799064775723}',NULL);
INSERT INTO `mailq_values` VALUES ('batch:letters','{\"name\":\"letters\",\"created\":1799064774300,\"pruned\":{\"done\":1},\"due\":1799064775766}',NULL);
INSERT INTO `mailq_values` VALUES ('clock','1799064774403',NULL);
INSERT INTO `mailq_values` VALUES ('event:6643d68df6d770434b0520e2929fec39:a75ffa45b0954f27b91dcbfa','{\"event\":{\"kind\":\"bounced\",\"recipient\":\"kept@example.org\",\"job_id\":\"6643d68df6d770434b0520e2929fec39\",\"message_id\":\"<6643d68df6d770434b0520e2929fec39@sender.test>\",\"reason\":\"552 5.2.2 full\",\"at\":1799064775830,\"id\":\"a75ffa45b0954f27b91dcbfa\",\"metadata\":{\"order\":7,\"note\":\"Grüße\"}},\"expires\":4952664775830}',4952664775830);
INSERT INTO `mailq_values` VALUES ('event:6643d68dfe31c0461a55c825f4f176d5:0f3d86fd2ac64840232213fd','{\"event\":{\"kind\":\"unsubscribed\",\"recipient\":\"left@example.org\",\"job_id\":\"6643d68dfe31c0461a55c825f4f176d5\",\"message_id\":\"<6643d68dfe31c0461a55c825f4f176d5@sender.test>\",\"reason\":\"used the unsubscribe link\",\"at\":1799064775847,\"id\":\"0f3d86fd2ac64840232213fd\",\"mailing_list\":\"news\",\"metadata\":{}},\"expires\":4952664775850}',4952664775850);
INSERT INTO `mailq_values` VALUES ('paused-batches','[\"import\"]',NULL);
INSERT INTO `mailq_values` VALUES ('relay:default','{\"accepted_at\":1799064775366}',1799151175391);
INSERT INTO `mailq_values` VALUES ('unsubscribed:news :left@example.org','{\"reason\":\"used the unsubscribe link\",\"at\":1799064775847,\"by_link\":true}',NULL);
/*!40000 ALTER TABLE `mailq_values` ENABLE KEYS */;
UNLOCK TABLES;
/*!50001 DROP VIEW IF EXISTS `mailq_failed_jobs`*/;
/*!50001 SET @saved_cs_client          = @@character_set_client */;
/*!50001 SET @saved_cs_results         = @@character_set_results */;
/*!50001 SET @saved_col_connection     = @@collation_connection */;
/*!50001 SET character_set_client      = utf8mb4 */;
/*!50001 SET character_set_results     = utf8mb4 */;
/*!50001 SET collation_connection      = utf8mb4_general_ci */;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 DEFINER=`mailq`@`%` SQL SECURITY DEFINER */
/*!50001 VIEW `mailq_failed_jobs` AS select `mailq_jobs`.`id` AS `id`,`mailq_jobs`.`name` AS `name`,`mailq_jobs`.`queue` AS `queue`,`mailq_jobs`.`label` AS `label`,`mailq_jobs`.`attempts` AS `attempts`,`mailq_jobs`.`error` AS `error`,`mailq_jobs`.`result` AS `result`,`mailq_payloads`.`payload` AS `payload`,`mailq_jobs`.`created_at` AS `created_at`,`mailq_jobs`.`ended_at` AS `failed_at` from (`mailq_jobs` left join `mailq_payloads` on(`mailq_payloads`.`job_id` = `mailq_jobs`.`id`)) where `mailq_jobs`.`state` = 'failed' */;
/*!50001 SET character_set_client      = @saved_cs_client */;
/*!50001 SET character_set_results     = @saved_cs_results */;
/*!50001 SET collation_connection      = @saved_col_connection */;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;
