resource "azurerm_service_plan" "main" {
  name                = "shop"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  os_type             = "Linux"
  sku_name            = "B1"
}

resource "azurerm_log_analytics_workspace" "main" {
  name                = "shop"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
}

resource "azurerm_application_insights" "main" {
  name                = "shop"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  application_type    = "web"
  workspace_id        = azurerm_log_analytics_workspace.main.id
}

resource "azurerm_linux_web_app" "main" {
  name                = "shop-web"
  resource_group_name = azurerm_resource_group.main.name
  location            = azurerm_resource_group.main.location
  service_plan_id     = azurerm_service_plan.main.id
  app_settings        = { TEAM = var.team }
  site_config {
    application_stack {
      node_version = "20-lts"
    }
  }
  identity {
    type = "SystemAssigned"
  }
}

resource "azurerm_linux_function_app" "main" {
  name                       = "shop-jobs"
  resource_group_name        = azurerm_resource_group.main.name
  location                   = azurerm_resource_group.main.location
  service_plan_id            = azurerm_service_plan.main.id
  storage_account_name       = azurerm_storage_account.main.name
  storage_account_access_key = azurerm_storage_account.main.primary_access_key
  site_config {
    application_insights_connection_string = azurerm_application_insights.main.connection_string
  }
  identity {
    type = "SystemAssigned"
  }
}

output "web" {
  value     = azurerm_linux_web_app.main.default_hostname
  sensitive = true
}

output "principal" {
  value     = azurerm_linux_function_app.main.identity[0].principal_id
  sensitive = true
}

output "insights" {
  value     = azurerm_application_insights.main.connection_string
  sensitive = true
}
