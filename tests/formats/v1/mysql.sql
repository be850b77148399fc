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
INSERT INTO `mailq_blob_uses` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','6642cac16912c0256447b0d323b463e8');
INSERT INTO `mailq_blob_uses` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','6642cac179c5a029f0e96211d4c24120');
INSERT INTO `mailq_blob_uses` VALUES ('610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8','6642cac179c5a029f0e96211d4c24120');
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
INSERT INTO `mailq_blobs` VALUES ('10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08','6a5f7eb0c7b7992d',0,0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF);
INSERT INTO `mailq_blobs` VALUES ('610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8','99ae3045d4f9fd86',0,0x474946383961);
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
  `track` varchar(600) NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `mailq_jobs_key` (`job_key`),
  KEY `mailq_jobs_waiting` (`state`,`track`,`due_at`,`id`),
  KEY `mailq_jobs_queue` (`state`,`queue`,`id`),
  KEY `mailq_jobs_ended` (`ended_at`,`state`,`queue`),
  KEY `mailq_jobs_state` (`state`,`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_jobs` WRITE;
/*!40000 ALTER TABLE `mailq_jobs` DISABLE KEYS */;
INSERT INTO `mailq_jobs` VALUES ('6642cac15626f024882b38380a612d61','SendMailJob','default','mail',0,NULL,'done','done','to:done@example.org\nsubject:done','',1798992888755,NULL,'done',1798992888755,0,1,0,0,1798992888775,NULL,'{\"message_id\":\"<6642cac15626f024882b38380a612d61@sender.test>\",\"recipients\":{\"done@example.org\":{\"status\":\"accepted\",\"reply\":\"250 2.0.0 queued as 1-0\"}}}',NULL,'14422576ea673b55','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac16912c0256447b0d323b463e8','SendMailJob','default','mail',0,NULL,'failed','refused','to:refused@example.org\nsubject:refused','10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08',1798992888762,NULL,'failed',1798992888762,0,1,0,0,1798992888780,'refused@example.org: 550 5.7.1 not today','{\"message_id\":\"<6642cac16912c0256447b0d323b463e8@sender.test>\",\"recipients\":{\"refused@example.org\":{\"status\":\"refused\",\"reply\":\"550 5.7.1 not today\"}}}','[{\"number\":1,\"at\":1798992888780,\"error\":\"refused@example.org: 550 5.7.1 not today\",\"note\":\"refused@example.org: 550 5.7.1 not today\"}]','c1e2fb0a9d2c2d9b','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac16981c02640ee03eb211cbe39','SendMailJob','default','mail',0,NULL,'partly','accepted','to:accepted@example.org\nto:deferred@example.org\nsubject:accepted','',1798992888764,NULL,'waiting',1577836800000,0,1,0,0,NULL,'deferred@example.org: 450 4.2.0 greylisted','{\"message_id\":\"<6642cac16981c02640ee03eb211cbe39@sender.test>\",\"recipients\":{\"accepted@example.org\":{\"status\":\"accepted\",\"reply\":\"250 2.0.0 queued as 1-1\"},\"deferred@example.org\":{\"status\":\"deferred\",\"reply\":\"450 4.2.0 greylisted\"}}}','[{\"number\":1,\"at\":1798992888779,\"error\":\"deferred@example.org: 450 4.2.0 greylisted\",\"note\":\"deferred@example.org: 450 4.2.0 greylisted\"}]','0e9b95475d27bd99','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac17169f02744245bebeceddfbf','SendMailJob','default','mail',0,NULL,'running','abandoned','to:abandoned@example.org\nsubject:abandoned','',1798992888796,NULL,'running',1798992888796,1577836800000,0,0,0,NULL,NULL,NULL,NULL,'a6484e1030288c09','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac176087028aaca77e0e1749a34','SendMailJob','default','mail',0,NULL,NULL,'cancelled','to:cancelled@example.org\nsubject:cancelled','',1798992888815,NULL,'cancelled',1798992888815,0,0,0,0,1798992888821,NULL,NULL,NULL,'554889cc7c4ab19a','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac179c5a029f0e96211d4c24120','SendMailJob','default','mail',5,NULL,'waiting','waiting','to:waiting@example.org\nto:cc@example.org\nto:bcc@example.org\nsubject:waiting','10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\n610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8',1798992888831,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','default	mail	0999995');
INSERT INTO `mailq_jobs` VALUES ('6642cac17c30102a6ec23e29b3a3462a','SendMailJob','default','mail',0,NULL,'bulk:c16cd23fb41af52a4c432c398c65f38d','bulk','to:bulk@example.org\nsubject:bulk','',1798992888840,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac17c6b902b06b18c431a82140a','SendMailJob','default','mail',0,NULL,'suppressed','suppressed','to:suppressed@example.org\nto:forgotten@example.org\nsubject:suppressed','',1798992888841,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','default	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac17e54402ccc935056481cc59e','SendMailJob','held','mail',0,NULL,'paused','paused','to:paused@example.org\nsubject:paused','',1798992888849,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','held	mail	1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac18042b02dd4a15a15ba810603','KeptJob','imports','',0,NULL,'plain','','','',1798992888857,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','imports		1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac18071a02e27b2134c9c4ac3e4','KeptInvoice','default','',0,NULL,'object','','','',1798992888858,NULL,'waiting',1577836800000,0,0,0,0,NULL,NULL,NULL,NULL,'0e9b95475d27bd99','default		1000000');
INSERT INTO `mailq_jobs` VALUES ('6642cac1817d602f0e7373628e367fcc','SendMailJob','default','mail',0,NULL,'future','future','to:future@example.org\nsubject:future','',1798992888862,NULL,'waiting',4102444800000,0,0,0,0,NULL,NULL,NULL,NULL,'','default	mail	1000000');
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
INSERT INTO `mailq_payloads` VALUES ('6642cac16912c0256447b0d323b463e8','{\"version\":1,\"message_id\":\"<6642cac16912c0256447b0d323b463e8@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"refused@example.org\"}],\"subject\":\"refused\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}],\"attachments\":[{\"name\":\"Prüfbericht.bin\",\"content_type\":\"application/octet-stream\",\"hash\":\"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\",\"size\":2048}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac16981c02640ee03eb211cbe39','{\"version\":1,\"message_id\":\"<6642cac16981c02640ee03eb211cbe39@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"accepted@example.org\"},{\"email\":\"deferred@example.org\"}],\"subject\":\"accepted\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac17169f02744245bebeceddfbf','{\"version\":1,\"message_id\":\"<6642cac17169f02744245bebeceddfbf@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"abandoned@example.org\"}],\"subject\":\"abandoned\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac179c5a029f0e96211d4c24120','{\"version\":1,\"message_id\":\"<6642cac179c5a029f0e96211d4c24120@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"waiting@example.org\"}],\"cc\":[{\"email\":\"cc@example.org\",\"name\":\"Zoë Roy\"}],\"bcc\":[{\"email\":\"bcc@example.org\"}],\"reply_to\":[{\"email\":\"help@example.org\"}],\"subject\":\"waiting\",\"headers\":[[\"X-Order\",\"7\"]],\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"},{\"content_type\":\"text/html\",\"content\":\"<p>Grüße <img src=\\\"cid:logo\\\"></p>\"}],\"attachments\":[{\"name\":\"Prüfbericht.bin\",\"content_type\":\"application/octet-stream\",\"hash\":\"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\",\"size\":2048},{\"name\":\"logo.gif\",\"content_type\":\"image/gif\",\"hash\":\"610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8\",\"size\":6,\"cid\":\"logo\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac17c30102a6ec23e29b3a3462a','{\"version\":1,\"message_id\":\"<6642cac17c30102a6ec23e29b3a3462a@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"bulk@example.org\"}],\"subject\":\"bulk\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac17c6b902b06b18c431a82140a','{\"version\":1,\"message_id\":\"<6642cac17c6b902b06b18c431a82140a@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"suppressed@example.org\"},{\"email\":\"forgotten@example.org\"}],\"subject\":\"suppressed\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac17e54402ccc935056481cc59e','{\"version\":1,\"message_id\":\"<6642cac17e54402ccc935056481cc59e@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"paused@example.org\"}],\"subject\":\"paused\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac18042b02dd4a15a15ba810603','{\"text\":\"Grüße 🎉\",\"numbers\":[1,2.5,null]}');
INSERT INTO `mailq_payloads` VALUES ('6642cac18071a02e27b2134c9c4ac3e4','{\"total\":\"12.50\",\"issued\":\"2020-01-02T03:04:00Z\"}');
INSERT INTO `mailq_payloads` VALUES ('6642cac1817d602f0e7373628e367fcc','{\"version\":1,\"message_id\":\"<6642cac1817d602f0e7373628e367fcc@sender.test>\",\"from\":{\"email\":\"app@sender.test\"},\"to\":[{\"email\":\"future@example.org\"}],\"subject\":\"future\",\"bodies\":[{\"content_type\":\"text/plain\",\"content\":\"Grüße\\n\"}]}');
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
INSERT INTO `mailq_schema` VALUES (1,0);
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
INSERT INTO `mailq_tags` VALUES ('subject:abandoned','6642cac17169f02744245bebeceddfbf');
INSERT INTO `mailq_tags` VALUES ('subject:accepted','6642cac16981c02640ee03eb211cbe39');
INSERT INTO `mailq_tags` VALUES ('subject:bulk','6642cac17c30102a6ec23e29b3a3462a');
INSERT INTO `mailq_tags` VALUES ('subject:cancelled','6642cac176087028aaca77e0e1749a34');
INSERT INTO `mailq_tags` VALUES ('subject:done','6642cac15626f024882b38380a612d61');
INSERT INTO `mailq_tags` VALUES ('subject:future','6642cac1817d602f0e7373628e367fcc');
INSERT INTO `mailq_tags` VALUES ('subject:paused','6642cac17e54402ccc935056481cc59e');
INSERT INTO `mailq_tags` VALUES ('subject:refused','6642cac16912c0256447b0d323b463e8');
INSERT INTO `mailq_tags` VALUES ('subject:suppressed','6642cac17c6b902b06b18c431a82140a');
INSERT INTO `mailq_tags` VALUES ('subject:waiting','6642cac179c5a029f0e96211d4c24120');
INSERT INTO `mailq_tags` VALUES ('to:abandoned@example.org','6642cac17169f02744245bebeceddfbf');
INSERT INTO `mailq_tags` VALUES ('to:accepted@example.org','6642cac16981c02640ee03eb211cbe39');
INSERT INTO `mailq_tags` VALUES ('to:bcc@example.org','6642cac179c5a029f0e96211d4c24120');
INSERT INTO `mailq_tags` VALUES ('to:bulk@example.org','6642cac17c30102a6ec23e29b3a3462a');
INSERT INTO `mailq_tags` VALUES ('to:cancelled@example.org','6642cac176087028aaca77e0e1749a34');
INSERT INTO `mailq_tags` VALUES ('to:cc@example.org','6642cac179c5a029f0e96211d4c24120');
INSERT INTO `mailq_tags` VALUES ('to:deferred@example.org','6642cac16981c02640ee03eb211cbe39');
INSERT INTO `mailq_tags` VALUES ('to:done@example.org','6642cac15626f024882b38380a612d61');
INSERT INTO `mailq_tags` VALUES ('to:forgotten@example.org','6642cac17c6b902b06b18c431a82140a');
INSERT INTO `mailq_tags` VALUES ('to:future@example.org','6642cac1817d602f0e7373628e367fcc');
INSERT INTO `mailq_tags` VALUES ('to:paused@example.org','6642cac17e54402ccc935056481cc59e');
INSERT INTO `mailq_tags` VALUES ('to:refused@example.org','6642cac16912c0256447b0d323b463e8');
INSERT INTO `mailq_tags` VALUES ('to:suppressed@example.org','6642cac17c6b902b06b18c431a82140a');
INSERT INTO `mailq_tags` VALUES ('to:waiting@example.org','6642cac179c5a029f0e96211d4c24120');
/*!40000 ALTER TABLE `mailq_tags` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `mailq_values`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `mailq_values` (
  `name` varchar(600) NOT NULL,
  `value` longtext NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_nopad_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
LOCK TABLES `mailq_values` WRITE;
/*!40000 ALTER TABLE `mailq_values` DISABLE KEYS */;
INSERT INTO `mailq_values` VALUES ('paused','[\"held\"]');
INSERT INTO `mailq_values` VALUES ('suppressed#1195016d6e994b1a06c9bdfdf833a4ecf9360fd67caca2986fea601697fd730b','{\"reason\":\"forgotten on request\",\"at\":1798992888842}');
INSERT INTO `mailq_values` VALUES ('suppressed:suppressed@example.org','{\"reason\":\"asked to leave\",\"at\":1798992888842}');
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
