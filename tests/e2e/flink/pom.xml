<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars of the test cluster. Nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tfx-sequences</groupId>
  <artifactId>flink-tests</artifactId>
  <version>1</version>
  <dependencies>
    <!-- Holds Beam's job server, and depends on Flink's job manager and task manager. -->
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-flink-1.20</artifactId>
      <version>2.77.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.16</version>
    </dependency>
  </dependencies>
</project>
