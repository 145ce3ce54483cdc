resource "azurerm_mssql_server" "main" {
  name                         = "shop-sql"
  resource_group_name          = azurerm_resource_group.main.name
  location                     = azurerm_resource_group.main.location
  version                      = "12.0"
  administrator_login          = "boss"
  administrator_login_password = "Simulated-Passw0rd"
}

resource "azurerm_mssql_database" "main" {
  name      = "orders"
  server_id = azurerm_mssql_server.main.id
  sku_name  = "S0"
}

resource "azurerm_postgresql_flexible_server" "main" {
  name                   = "shop-pg"
  resource_group_name    = azurerm_resource_group.main.name
  location               = azurerm_resource_group.main.location
  version                = "16"
  sku_name               = "B_Standard_B1ms"
  administrator_login    = "boss"
  administrator_password = "Simulated-Passw0rd"
}

resource "azurerm_postgresql_flexible_server_database" "main" {
  name      = "orders"
  server_id = azurerm_postgresql_flexible_server.main.id
}

resource "azurerm_cosmosdb_account" "main" {
  name                = "shop-cosmos"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  offer_type          = "Standard"
  consistency_policy {
    consistency_level = "Session"
  }
  geo_location {
    location          = azurerm_resource_group.main.location
    failover_priority = 0
  }
}

resource "azurerm_cosmosdb_sql_database" "main" {
  name                = "orders"
  resource_group_name = azurerm_resource_group.main.name
  account_name        = azurerm_cosmosdb_account.main.name
}

output "sql" {
  value     = azurerm_mssql_server.main.fully_qualified_domain_name
  sensitive = true
}

output "postgres" {
  value     = azurerm_postgresql_flexible_server.main.fqdn
  sensitive = true
}

output "cosmos" {
  value     = azurerm_cosmosdb_account.main.primary_sql_connection_string
  sensitive = true
}
