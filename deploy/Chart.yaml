# The chart is this whole folder, so that it ships the alerts and the dashboard of monitoring/ as they are.
apiVersion: v2
name: rowferry
description: A cluster of rowferry workers, for change data capture from PostgreSQL and MySQL into Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [cdc, postgresql, mysql, kafka, debezium]
